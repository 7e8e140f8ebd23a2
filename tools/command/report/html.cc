#include "tools/command/report/html.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <nlohmann/json.hpp>
#include <string_view>

#include "loader/log/json_line.h"
#include "report_page.h"
#include "tools/command/report/bitmap.h"
#include "tools/command/report/pictures.h"
#include "values/text.h"

namespace sureload {
namespace {

using Json = nlohmann::ordered_json;

std::string_view Name(Cause cause) {
  switch (cause) {
    case Cause::kFile:
    case Cause::kPart: return "on disk";
    case Cause::kStorage: return "storage";
    case Cause::kRefused: return "refused";
    case Cause::kMended: return "sound now";
    case Cause::kUnknown: break;
  }
  return "no file";
}

Json Data(const Summary& summary, const std::string& title, const std::vector<Section>& sections) {
  Json data = {{"title", PrintableLine(title)}, {"reasons", summary.reasons}};
  for (const char* list : {"runs", "sections", "files", "pictures"}) data[list] = Json::array();
  for (const RunSummary& run : summary.runs) {
    const bool check = run.start.loader == "check";
    Histogram rejections = run.rejections;
    if (check) rejections.Add(run.start.samples - 1, 0);
    data["runs"].push_back({{"name", PrintableLine(DescribeRun(run.start))},
                            {"check", check},
                            {"samples", check ? run.start.samples : run.delivered},
                            {"events", run.events.counts},
                            {"bins", rejections.bins},
                            {"width", rejections.width},
                            {"steps", run.steps_per_epoch}});
  }
  for (const Section& section : sections) {
    if (section.lines.empty()) continue;
    Json& item = data["sections"].emplace_back(Json{{"title", section.title}});
    for (const std::string& line : section.lines) item["lines"].push_back(PrintableLine(line));
  }
  for (const FileSummary* file : summary.Files()) {
    data["files"].push_back(Json::array({PrintableLine(file->label()), PrintableLine(file->field),
                                         PrintableLine(file->reason), PrintableLine(file->message),
                                         DescribeFate(*file), Name(summary.CauseOf(*file))}));
  }
  const Gallery gallery = DrawPictures(summary);
  for (const Picture& picture : gallery.pictures) {
    data["pictures"].push_back({{"file", PrintableLine(picture.file->label())},
                                {"reason", picture.file->reason},
                                {"caption", picture.caption},
                                {"png", Base64(picture.png)}});
  }
  data["notes"] = gallery.notes;
  return data;
}

}  // namespace

void WriteHtml(const Summary& summary, const std::string& title,
               const std::vector<Section>& sections, AtomicFile& file) {
  constexpr std::string_view kMark = "REPORT_DATA";
  const std::size_t mark = kReportPage.find(kMark);
  file.Write(kReportPage.substr(0, mark));
  // With no "<" in it, nothing can end the script element. The page shows it only as text.
  file.Write(fmt::format(
      "{}", fmt::join(Split(JsonLine(Data(summary, title, sections)), '<'), "\\u003c")));
  file.Write(kReportPage.substr(mark + kMark.size()));
  file.Commit();
}

}  // namespace sureload
