#include "loader/transforms/chain.h"
#include "loader/transforms/step_values.h"

namespace sureload {
namespace {

struct RandomApplyStep : GroupStep {
  [[nodiscard]] const Chain& links() const override { return chain; }
  bool IsTaken(Random& random) const override { return random.Uniform() < probability; }

  void ReadSteps(const Node& node) {
    for (const Node& item : node.Items()) {
      Append(ReadLink(item), chain);
      const Step& step = *chain.back().step;
      if (step.by_value() != nullptr ||
          (step.spatial() != nullptr && step.spatial()->counts_points()))
        item.Fail("must be done to every sample or to none, so it cannot be in random_apply");
    }
  }

  Chain chain;
  double probability = 0.5;
};

StepPointer ReadRandomApplyStep(const Node& value) {
  auto step = std::make_shared<RandomApplyStep>();
  ReadShortOrLong(value,
                  {{"steps", [&](const Node& n) { step->ReadSteps(n); }},
                   {"p", [&](const Node& n) { step->probability = ReadProbability(n); }}},
                  true);
  return step;
}

}  // namespace

constexpr StepType kRandomApplyStep = {
    .name = "random_apply",
    .schema = R"({"description": "Takes all of its steps, or none.", "type": "object",
        "additionalProperties": false, "properties": {"p": {"$ref": "#/$defs/probability"},
        "steps": {"type": "array", "items": {"$ref": "#/$defs/transform"}}}})",
    .read = ReadRandomApplyStep,
};

}  // namespace sureload
