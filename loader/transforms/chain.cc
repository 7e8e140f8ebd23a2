#include "loader/transforms/chain.h"

#include <fmt/core.h>

#include <algorithm>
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
  node.Fail(fmt::format("unknown transform \"{:.200}\"; {}", name, Suggest(name, names)));
}

Chain ReadChain(const std::string& key, const std::vector<std::string>& steps) {
  Chain chain;
  Origin origin;
  for (const std::string& text : steps) {
    const std::string item = fmt::format("{}[{}]", key, chain.size());
    Append(ReadLink(Node::ParseUnder(item, text, origin)), chain);
  }
  return chain;
}

void CollectLinks(const Link& link, std::vector<const Link*>& links) {
  const GroupStep* group = link.step->group();
  if (group == nullptr) return links.push_back(&link);
  for (const Link& inner : group->links()) CollectLinks(inner, links);
}

// Calls `check` with each step and the key of its item, and makes sure that no draw decides whether
// a crop fits.
void CheckEach(const Chain& chain, const Scope& scope, std::string_view list,
               const std::function<void(const Link&, const std::string&)>& check) {
  const StepType* drew_size = nullptr;
  for (std::size_t i = 0; i < chain.size(); ++i) {
    const std::string key = fmt::format("{}[{}]", list, i);
    std::vector<const Link*> links;
    CollectLinks(chain[i], links);
    for (const Link* link : links) {
      check(*link, key);
      const GeometricStep* step = link->step->geometric();
      if (step != nullptr && step->needs_room() && drew_size != nullptr) {
        scope.Require(false, key,
                      fmt::format("{} may leave the image too small for it; add `pad: true`",
                                  drew_size->name));
      }
    }
    drew_size = WhatDrawsSize({chain[i]}, drew_size);
  }
}

// Tells groups apart by what they move, so that one on colours does not shift another's draws.
std::uint64_t HashOfMoves(const Link& link) {
  std::string names;
  if (const GroupStep* group = link.step->group()) {
    for (const Link* inner : Flatten(group->links())) {
      if (inner->step->on_pixels() == nullptr) names += inner->type->name;
    }
  }
  return names.empty() ? 0 : Hash(names);
}

// Part of the log's format, version 1. A log holds no draws: a replay makes them again from the
// seed and these keys, so none may change. tests/golden holds what they give.
std::int64_t LogFormatDrawKey(const Link& link) {
  if (link.type == &kRandomCropStep) return 3;
  if (link.type == &kRandomResizedCropStep) return 4;
  if (link.type == &kHflipStep) return 5;
  return static_cast<std::int64_t>(Hash(link.type->name) ^ link.variant);
}

}  // namespace

Link ReadLink(const Node& node) {
  if (!node.is_map()) return ReadBareLink(node);
  if (node.Entries().size() != 1)
    node.Fail(
        "write one transform in each item of the list, with its values inside it, as in "
        "{resize: [48, 64]} or {resize: {size: 48, interpolation: bicubic}}");
  Link link;
  std::vector<Node::Handler> handlers;
  for (const StepType* type : AllSteps()) {
    handlers.emplace_back(type->name, [&link, type](const Node& value) {
      if (type->read == nullptr)
        value.Fail(fmt::format("takes no value; write just `{}`", type->name));
      link = {.type = type,
              .step = type->read(value),
              .written = std::make_shared<SpecJson>(AsWritten(value))};
    });
  }
  node.Read(handlers);
  return link;
}

void Append(Link link, Chain& chain) {
  link.variant = HashOfMoves(link);
  link.earlier = std::ranges::count_if(chain, [&](const Link& other) {
    return other.type == link.type && other.variant == link.variant;
  });
  chain.push_back(std::move(link));
}

Random Link::Draws(std::uint64_t key) const {
  return Random(RandomKey(Stream::kTransform, key, {LogFormatDrawKey(*this), earlier}));
}

Chain ChainOf(const Field& field) {
  return ReadChain("fields." + field.name + ".transform", field.transform);
}

Chain AugmentOf(const Spec& spec) { return ReadChain("augment", spec.augment); }

std::vector<std::string> ReadSteps(const Node& list) {
  std::vector<std::string> steps;
  for (const Node& item : list.Items()) steps.push_back(Describe(ReadLink(item)).dump());
  return steps;
}

void Validate(const Chain& chain, const Scope& scope) {
  const StepType* moved_channels = nullptr;
  const StepType* gave_floats = nullptr;
  CheckEach(chain, scope, "transform", [&](const Link& link, const std::string& key) {
    scope.Require(
        link.step->spatial() == nullptr, key,
        "belongs in `augment`, where it acts on the fields with `role: points` or `boxes3d`");
    const ValueStep* by_value = link.step->by_value();
    const PixelStep* on_pixels = link.step->on_pixels();
    const bool any_image = on_pixels != nullptr && on_pixels->takes_any_image();
    if (gave_floats != nullptr) {
      scope.Require(on_pixels == nullptr || any_image, key,
                    fmt::format("works on uint8, so it must come before {}", gave_floats->name));
    }
    if (moved_channels != nullptr) {
      scope.Require(
          any_image || (by_value != nullptr && by_value->ignores_layout()), key,
          fmt::format("works on [H, W, C], so it must come before {}", moved_channels->name));
    }
    if (by_value == nullptr) return;
    if (by_value->moves_channels()) moved_channels = link.type;
    // Only a cast can lead back to integers.
    if (by_value->gives_floats() || by_value->ignores_layout())
      gave_floats = by_value->gives_floats() ? link.type : nullptr;
  });
}

void ValidateAugment(const Chain& chain, const Scope& scope) {
  CheckEach(chain, scope, "augment", [&](const Link& link, const std::string& key) {
    scope.Require(link.step->geometric() != nullptr || link.step->spatial() != nullptr, key,
                  fmt::format("{} acts on one field, so it belongs in that field's `transform`",
                              link.type->name));
  });
}

SpecJson Describe(const Link& link) {
  const std::string name(link.type->name);
  return link.written ? SpecJson::object({{name, *link.written}}) : SpecJson(name);
}

std::vector<const Link*> Flatten(const Chain& chain) {
  std::vector<const Link*> links;
  for (const Link& link : chain) CollectLinks(link, links);
  return links;
}

bool AnyStep(const Chain& chain, const std::function<bool(const Step&)>& matches) {
  return std::ranges::any_of(chain, [&](const Link& link) {
    const GroupStep* group = link.step->group();
    return group != nullptr ? AnyStep(group->links(), matches) : matches(*link.step);
  });
}

const StepType* WhatDrawsSize(const Chain& chain, const StepType* before) {
  using enum GeometricStep::Size;
  const auto sizes = [](const Step& step) {
    return step.geometric() != nullptr && step.geometric()->size() != kKept;
  };
  for (const Link& link : chain) {
    if (!AnyStep({link}, sizes)) continue;
    const auto size = link.step->group() != nullptr ? kDrawn : link.step->geometric()->size();
    if (size != kFollows) before = size == kDrawn ? link.type : nullptr;
  }
  return before;
}

std::size_t CountLeadingSteps(const Chain& chain) {
  const auto leads = [](const Link& link) {
    if (const ValueStep* step = link.step->by_value())
      return !step->gives_floats() && !step->moves_channels();
    if (const PixelStep* step = link.step->on_pixels()) return step->fixed();
    return link.step->geometric() != nullptr && !link.step->moves_at_random();
  };
  return std::ranges::find_if_not(chain, leads) - chain.begin();
}

bool PassMayGoOn(const Chain& chain, std::size_t index) {
  return index < chain.size() &&
         (chain[index].step->geometric() != nullptr || chain[index].step->group() != nullptr);
}

std::vector<DrawnStep> DrawSteps(const Chain& chain, std::uint64_t key) {
  std::vector<DrawnStep> steps;
  steps.reserve(chain.size());
  for (const Link& link : chain) {
    Random random = link.Draws(key);
    if (const GroupStep* group = link.step->group(); group == nullptr) {
      steps.push_back({link.step.get(), random});
    } else if (group->IsTaken(random)) {
      std::ranges::copy(DrawSteps(group->links(), random.Next()), std::back_inserter(steps));
    }
  }
  return steps;
}

}  // namespace sureload
