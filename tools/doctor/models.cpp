#include "tools/doctor/models.h"

#include <algorithm>

#include "base/enum_names.h"
#include "capture/stacks/place.h"
#include "compare/result/verdict.h"
#include "formats/import/json/json_model.h"
#include "kernels/core/device_copy.h"
#include "kernels/cpu/cpu_catalog.h"
#include "kernels/shapes/catalog.h"

namespace firstdiff {
namespace {

constexpr const char* kCapability = "compute_capability";

void read_needs(DoctorModel& model, const JsonNode& needs) {
  needs.allow_only({kCapability, "cuDNN", "cuBLAS"});
  for (const JsonNode& need : needs.members()) {
    if (!need.is_string() || version_numbers(need.string()).empty())
      need.reject(R"(must be a version in quotes, such as "8.0")");
    model.needs[need.key()] = need.string();
  }
}

/// Returns false if the model is not for `doctor`.
bool read_doctor_key(DoctorModel& model, const JsonNode& root) {
  const auto doctor = root.find("doctor");
  if (!doctor || doctor->is_boolean()) return !doctor || doctor->boolean();
  doctor->allow_only({"fault", "advice", "controls", "needs", "shapes"});
  if (const auto fault = doctor->find("fault")) model.fault = fault->string();
  if (const auto advice = doctor->find("advice")) model.advice = advice->string();
  if (const auto needs = doctor->find("needs")) read_needs(model, *needs);
  if (const auto shapes = doctor->find("shapes")) {
    for (const JsonNode& shape : shapes->members())
      model.shapes[shape.key()] = parse_shape(shape.string());
  }
  if (const auto controls = doctor->find("controls")) {
    for (const JsonNode& control : controls->items()) {
      const auto is_it = [&](const JsonNode& layer) {
        return layer.find("name") && layer.at("name").string() == control.string();
      };
      if (std::ranges::none_of(root.at("layers").items(), is_it))
        control.reject(text("is '{}', and no layer has that name", printable(control.string())));
      model.controls.push_back(control.string());
    }
  }
  return true;
}

std::vector<std::filesystem::path> model_files(const std::filesystem::path& typed) {
  if (std::error_code ignored; !is_directory(typed, ignored)) return {typed};
  std::vector<std::filesystem::path> files;
  for (const auto& entry : std::filesystem::directory_iterator(typed)) {
    if (entry.path().extension() == ".json") files.push_back(entry.path());
  }
  if (files.empty()) fail("--probes {} has no .json file", typed.string());
  std::ranges::sort(files);
  return files;
}

std::string failure_text(const LayerReport& layer) {
  const Finding& finding = layer.capture.finding;
  std::string words = text("{} at layer {}", name_of(layer.verdict), layer.name);
  if (layer.verdict == Verdict::kCrashed) return words + ": " + finding.note;
  if (finding.first_failures.empty()) return words;
  const auto& [place, value, reference, allowed] = finding.first_failures.front();
  return text("{}, element {}: {:.6g} for {:.6g}", words,
              index_text(coordinate(place.position, layer.outputs.at(place.output).type.shape)),
              value, reference);
}

}  // namespace

std::vector<DoctorModel> doctor_models(const std::vector<std::filesystem::path>& more) {
  std::vector<DoctorModel> models;
  for (const auto& [name, contents] : embedded_samples()) {
    DoctorModel model{.name = std::filesystem::path(name).stem(), .contents = contents};
    if (read_doctor_key(model, JsonNode::parse(contents, name))) models.push_back(std::move(model));
  }
  for (const std::filesystem::path& typed : more) {
    for (const std::filesystem::path& file : model_files(typed)) {
      DoctorModel model{.name = file.stem(), .file = file};
      if (!read_doctor_key(model, read_json_model(file))) {
        if (file != typed) continue;
        fail(R"(--probes {} has "doctor": false; remove that key to run it)", file.string());
      }
      // A mistake in it should show now, and not as a test that could not run.
      load_json_model(file, {.shapes = model.shapes}, op_catalog());
      const auto known = std::ranges::find(models, model.name, &DoctorModel::name);
      if (known != models.end() && !known->file.empty())
        fail("--probes has two models called {}: {} and {}", model.name, known->file.string(),
             file.string());
      if (known != models.end()) models.erase(known);
      models.push_back(std::move(model));
    }
  }
  std::ranges::stable_sort(models, {}, &DoctorModel::group);
  return models;
}

std::string unmet_need(const DoctorModel& model, const GpuFacts& gpu,
                       const StackDescription& libraries) {
  for (const auto& [what, least] : model.needs) {
    // An absent library is not reported here, so that the model then fails to run.
    const std::string found =
        what == kCapability ? gpu.capability : library_version(libraries, what);
    if (!found.empty() && version_numbers(found) < version_numbers(least))
      return text("it needs {} {}", what == kCapability ? "compute capability" : what, least);
  }
  return "";
}

void take_capture(TestResult& result, const DoctorModel& model, const Report& capture) {
  if (const LayerReport* first = first_divergence(capture)) {
    result.health = Health::kFailed;
    result.fault = overall_verdict(capture);
    result.detail = failure_text(*first);
    result.timed_out =
        first->verdict == Verdict::kCrashed && capture.stopped_by == NoteKind::kTimeout;
    result.diagnosis = first->capture.finding.diagnosis;
    const auto spoils_control = [&](const LayerReport& layer) {
      return layer.verdict != Verdict::kRounding &&
             std::ranges::count(model.controls, layer.name) > 0;
    };
    if (first->op == kDeviceCopy) result.suspect = Suspect::kHardware;
    if (result.suspect || result.fault >= Verdict::kUnstable ||
        std::ranges::any_of(capture.layers, spoils_control))
      return;
    result.known_fault = model.fault;
    if (!model.advice.empty()) result.remedies = {model.advice};
    return;
  }
  result.health = Health::kPassed;
  result.detail = count_text(std::ssize(capture.layers), "layer");
  std::map<std::string, std::vector<std::string>> substituted;
  for (const LayerReport& layer : capture.layers) {
    if (layer.verdict == Verdict::kIncomplete) {
      result.health = Health::kNotRun;
      result.detail = text("layer {}: {}", layer.name, layer.capture.finding.note);
      return;
    }
    const auto& settings = layer.capture.launch.settings;
    if (const auto what = settings.find("substituted"); what != settings.end())
      substituted[what->second].push_back(layer.name);
  }
  for (const auto& [what, layers] : substituted)
    result.diagnosis.push_back(text("Substituted in {}: {}.", join(layers, ", "), what));
}

void take_replay(TestResult& result, const Report& replay) {
  const auto failed = std::ranges::find_if(replay.layers, [](const LayerReport& layer) {
    return is_failure(layer.capture.finding.verdict);
  });
  if (failed == replay.layers.end() || !failed->replay) return;
  const Finding& again = failed->replay->finding;
  if (again.verdict == Verdict::kRounding || again.verdict == Verdict::kUnstable) {
    result.fault = std::max(result.fault, Verdict::kUnstable);
    result.known_fault.clear();
    result.remedies.clear();
  }
  if (again.verdict == Verdict::kRounding)
    result.diagnosis.emplace_back("In another process it was right.");
  if (result.fault != Verdict::kUnstable && !again.remedies.empty()) {
    result.remedies.push_back(text("In firstdiff, layer {} of {} is right with {}.", failed->name,
                                   result.name, join(again.remedies, ", or ")));
  }
}

}  // namespace firstdiff
