#include "tools/command/verbs.h"

int main(int argc, char** argv) { return sureload::RunCommand(argc, argv); }
