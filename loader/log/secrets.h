#pragma once

#include <string>

// Takes the login and the query out of URLs, which then read https://***@host/path?***.

namespace sureload {

/// For a file's or a sample's name. One that holds no URL stays as it is.
std::string NameWithoutSecrets(std::string name);

/// For a message, in which a query may also stand without its URL's start, as in urllib3's errors.
std::string TextWithoutSecrets(std::string text);

/// For all the text in one line of JSON. One that has no secret, or is no JSON, stays as it is.
std::string RecordWithoutSecrets(std::string line);

}  // namespace sureload
