// Has botocore say how to reach S3. Native threads never call Python, so they write their questions
// to a pipe, and a Python thread brings the answers.

#include <fmt/core.h>

#include <condition_variable>
#include <map>
#include <nlohmann/json.hpp>

#include "loader/io/read_context.h"
#include "loader/log/json_line.h"
#include "loader/storage/aws_settings.h"
#include "os/descriptor.h"
#include "os/fork.h"
#include "python/bindings/convert.h"
#include "sureload/errors.h"

namespace sureload::python {
namespace {

class AwsQuestionPipe {
 public:
  // Never destroyed, as abandoned reads may still ask while the process exits.
  static AwsQuestionPipe& Get() {
    static auto* const pipes = new PerProcess<AwsQuestionPipe>;
    return pipes->Get();
  }

  void Open(int pipe) {
    const std::scoped_lock lock(mutex_);
    pipe_ = Descriptor(pipe);
  }

  nlohmann::json Ask(nlohmann::ordered_json question) {
    constexpr std::chrono::minutes kLongestWait(5);
    std::unique_lock lock(mutex_);
    const std::int64_t number = question["number"] = ++asked_;
    if (!pipe_.Write(JsonLine(question) + "\n"))
      throw OutageError("the AWS login cannot be renewed in this process; make a new loader in it");
    const auto end = std::chrono::steady_clock::now() + kLongestWait;
    while (
        !answered_.wait_for(lock, ReadContext::kBeat, [&] { return answers_.contains(number); })) {
      lock.unlock();
      if (!ReadContext::NoteProgress() || std::chrono::steady_clock::now() > end)
        throw OutageError("botocore has not found an AWS login in time");
      lock.lock();
    }
    return nlohmann::json::parse(answers_.extract(number).mapped());
  }

  void Answer(std::int64_t number, std::string json) {
    const std::scoped_lock lock(mutex_);
    answers_[number] = std::move(json);
    answered_.notify_all();
  }

 private:
  std::mutex mutex_;
  std::condition_variable answered_;
  Descriptor pipe_;
  std::int64_t asked_ = 0;
  std::map<std::int64_t, std::string> answers_;
};

AwsSource NewBotocoreSource() {
  static constinit std::atomic<std::int64_t> sources = 0;
  return [source = ++sources,
          plain = NewPlainAwsSource()](const AwsQuestion& question) -> AwsSettings {
    const nlohmann::json answer = AwsQuestionPipe::Get().Ask({{"source", source},
                                                              {"bucket", question.bucket},
                                                              {"region", question.region},
                                                              {"refused", question.refused}});
    if (answer.is_null()) return plain(question);
    if (answer.contains("error")) throw OutageError(answer["error"].get<std::string>());
    return {answer["key"],      answer["secret"],     answer["token"],      answer["region"],
            answer["endpoint"], answer["bucket_url"], answer["authorities"]};
  };
}

}  // namespace

void BindAws(nb::module_& module) {
  module.def("ask_aws_through", [](int pipe) {
    AwsQuestionPipe::Get().Open(pipe);
    SetAwsSources(NewBotocoreSource);
  });
  module.def("answer_aws", [](std::int64_t number, nb::handle json) {
    AwsQuestionPipe::Get().Answer(number, ToText(json));
  });
}

}  // namespace sureload::python
