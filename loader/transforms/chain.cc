#include "loader/transforms/chain.h"

#include <fmt/core.h>

#include <algorithm>
#include <cassert>
#include <nlohmann/json.hpp>

#include "values/hash.h"

namespace sureload {
namespace {

Link ReadBareLink(const Node& node) {
  const std::string name = node.Text();
  std::vector<std::string_view> names;
  for (const StepType* type : AllSteps()) {
    names.push_back(type->name);
    if (type->name != name) continue;
    if (type->bare == nullptr)
      node.Fail(fmt::format("{0} needs a value, as in {{{0}: ...}}", name));
    return {type, type->bare()};
  }
  node.Fail("unknown transform; " + Suggest(name, names));
}

Link ReadLink(const Node& node) {
  if (!node.is_map()) return ReadBareLink(node);
  if (node.Entries().size() != 1)
    node.Fail("write one transform in each item of the list, so that their order is plain");
  Link link;
  std::vector<Node::Handler> handlers;
  for (const StepType* type : AllSteps()) {
    handlers.emplace_back(type->name, [&link, type](const Node& value) {
      if (type->read == nullptr)
        value.Fail(fmt::format("takes no value; write just `{}`", type->name));
      link = {type, type->read(value)};
    });
  }
  node.Read(handlers);
  return link;
}

Link AdoptLink(const Transform& transform) {
  Link link;
  for (const StepType* type : AllSteps()) {
    if (StepPointer step = type->adopt != nullptr ? type->adopt(transform) : nullptr)
      link = {type, std::move(step)};
  }
  assert(link.step && "every struct in Transform needs its step in the registry");
  return link;
}

}  // namespace

Random Link::Draws(std::uint64_t key) const {
  const std::int64_t name =
      type->released_draw_key.value_or(static_cast<std::int64_t>(Hash(type->name)));
  return Random(RandomKey(Stream::kTransform, key, {name, earlier}));
}

Chain ChainOf(const Field& field) {
  Chain chain;
  const auto add = [&](Link link) {
    link.earlier = std::ranges::count(chain, link.type, &Link::type);
    chain.push_back(std::move(link));
  };
  for (const Transform& transform : field.transform) add(AdoptLink(transform));
  for (const std::string& text : field.steps) {
    Origin origin;
    add(ReadLink(Node::ParseUnder(fmt::format("fields.{}.transform[{}]", field.name, chain.size()),
                                  text, origin)));
  }
  return chain;
}

void ReadStep(const Node& node, Field& field) {
  const Link link = ReadLink(node);
  if (auto transform = link.step->AsTransform(); transform && field.steps.empty()) {
    field.transform.push_back(std::move(*transform));
  } else {
    // JSON could not hold all mistakes, such as a NaN.
    if (const std::string mistake = link.step->FindMistake(); !mistake.empty()) node.Fail(mistake);
    field.steps.push_back(Describe(link).dump());
  }
}

void Validate(const Chain& chain, const Scope& scope) {
  const StepType* moved_channels = nullptr;
  for (std::size_t i = 0; i < chain.size(); ++i) {
    const std::string key = fmt::format("transform[{}]", i);
    const std::string mistake = chain[i].step->FindMistake();
    scope.Require(mistake.empty(), key, mistake);
    const ValueStep* by_value = chain[i].step->by_value();
    if (moved_channels != nullptr) {
      scope.Require(
          by_value != nullptr && by_value->ignores_layout(), key,
          fmt::format("works on [H, W, C], so it must come before {}", moved_channels->name));
    }
    if (by_value != nullptr && by_value->moves_channels()) moved_channels = chain[i].type;
  }
}

SpecJson Describe(const Link& link) {
  const SpecJson value = link.step->Describe();
  const std::string name(link.type->name);
  return value.is_null() ? SpecJson(name) : SpecJson::object({{name, value}});
}

}  // namespace sureload
