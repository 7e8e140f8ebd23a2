#include "loader/pipeline/file_warnings.h"

#include <fmt/core.h>

#include "values/text.h"

namespace sureload {

FileWarnings::~FileWarnings() {
  for (const Slot& slot : slots_) delete slot.text.load();
}

void FileWarnings::Raise(std::size_t slot, const std::string& warning) {
  const auto* text = new std::string(PrintableLine(warning));
  const std::string* none = nullptr;
  if (!slots_[slot].text.compare_exchange_strong(none, text)) delete text;
}

std::vector<std::string> FileWarnings::Take() {
  std::vector<std::string> texts;
  for (Slot& slot : slots_) {
    if (const std::string* text = slot.text; text != nullptr && !slot.taken.exchange(true))
      texts.push_back(*text);
  }
  return texts;
}

}  // namespace sureload
