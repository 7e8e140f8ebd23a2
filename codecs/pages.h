#pragma once

#include <cstdint>
#include <functional>
#include <string_view>

#include "codecs/codec.h"

// For the formats that hold several images, of which a field's `pages` picks one or all.

namespace sureload {

using PageReader = std::function<Result<Array>(std::int64_t page, Color color)>;

/// The page or the stack that the request asks for, with a doubt if it should have said which. For
/// `every_key` it gives each page as it is stored, and `limits.decoded_bytes` bounds their sum.
Decoded DecodePages(std::string_view format, std::int64_t count, const DecodeRequest& request,
                    const PageReader& read);

/// For a file of several pages, and a field without `pages`.
Fault PagesDoubt();

}  // namespace sureload
