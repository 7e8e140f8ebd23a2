#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "loader/storage/aws_settings.h"

namespace sureload {

/// The headers that sign a GET from S3, by Signature Version 4. The URL's path must be encoded, and
/// its query encoded and in order. libcurl can sign too, but the release in Debian 13 gets some
/// listings wrong.
std::vector<std::string> SignForS3(const std::string& url, const AwsSettings& settings,
                                   bool requester_pays, bool head = false);

}  // namespace sureload
