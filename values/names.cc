#include "values/names.h"

namespace sureload {

std::string_view Name(DType dtype) { return Spell(dtype); }
std::string_view Name(Reason reason) { return Spell(reason); }
std::string_view Name(Action action) { return Spell(action); }
std::string_view Name(Event event) { return Spell(event); }

}  // namespace sureload
