#pragma once

#include <future>
#include <memory>

#include "loader/io/reader.h"

namespace sureload {

/// Reads one file, and waits for it. Throws what would stop a run.
inline FileRead ReadNow(Reader& reader, FileRead file) {
  const auto done = std::make_shared<std::promise<std::exception_ptr>>();
  std::future<std::exception_ptr> result = done->get_future();
  reader.Read(file, false, [done](const std::exception_ptr& error) { done->set_value(error); });
  if (const std::exception_ptr error = result.get()) std::rethrow_exception(error);
  return file;
}

}  // namespace sureload
