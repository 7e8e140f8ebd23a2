#include "loader/checks/check_syntax.h"

#include <nlohmann/json.hpp>

#include "loader/checks/check_type.h"

namespace sureload {

Check ReadCheck(const Node& node) {
  Check check;
  std::vector<Node::Handler> handlers;
  for (const CheckType* type : AllChecks())
    handlers.emplace_back(type->key, [&check, type](const Node& n) { type->read(n, check); });
  node.Read(handlers);
  return check;
}

void Validate(const Check& check, const Scope& scope) {
  for (const CheckType* type : AllChecks()) {
    if (type->validate != nullptr) type->validate(check, scope);
  }
}

SpecJson Describe(const Check& check) {
  SpecJson json;
  for (const CheckType* type : AllChecks()) {
    if (SpecJson value = type->describe(check); !value.is_null())
      json[std::string(type->key)] = std::move(value);
  }
  return json;
}

}  // namespace sureload
