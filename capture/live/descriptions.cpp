#include "capture/live/descriptions.h"

#include "base/anonymous.h"
#include "capture/pytorch/requests.h"
#include "formats/core/schema.h"

namespace firstdiff::live {

BOOST_DESCRIBE_STRUCT(Begin, (), (call, arguments, random, permissions, inputs, written))
BOOST_DESCRIBE_STRUCT(TranslatedOperand, (), (view, constant, drawn))
BOOST_DESCRIBE_STRUCT(Translation, (), (op, attributes, inputs, outputs))
BOOST_DESCRIBE_STRUCT(End, (), (outputs, translation, arguments, kernels, random))
BOOST_DESCRIBE_STRUCT(RecorderOptions, (), (path, keep, weights, socket))
BOOST_DESCRIBE_STRUCT(Failure, (), (reason, crashed, nonfinite))
BOOST_DESCRIBE_STRUCT(TakenTensor, (), (view, kind, name, step, is_copy))
BOOST_DESCRIBE_STRUCT(Notice, (),
                      (failure, ended, stack, notes, rank, is_last, cut_short, suspect, taken))

namespace {

constexpr size_t kMostDescriptions = 2048;

template <class Description>
Description parsed(const std::string& json) {
  return from_json_value<Description>(parse_json_text(json, "Python's description"));
}

template <class Known, class Parse>
typename Known::mapped_type remembered(Known& known, const std::string& json, const Parse& parse) {
  if (const auto found = known.find(json); found != known.end()) return found->second;
  if (known.size() == kMostDescriptions) known.clear();
  auto description = std::make_shared<const std::invoke_result_t<Parse>>(parse());
  return known[json] = std::move(description);
}

}  // namespace

Naming parse_naming(std::string_view fields) {
  const auto next = [&] {
    const std::string_view field = fields.substr(0, fields.find('\0'));
    fields.remove_prefix(std::min(field.size() + 1, fields.size()));
    return std::string(field);
  };
  Naming naming{next()};
  if (const std::string step = next(); !step.empty()) naming.origin.step = std::stoll(step);
  naming.origin.module = anonymous_name(next());
  naming.origin.source = anonymous_file_name(next());
  naming.origin.node = next();
  naming.origin.loss_scaled = !next().empty();
  while (!fields.empty()) naming.weights.push_back(next());
  return naming;
}

RecorderOptions parse_recorder_options(const std::string& json) {
  return parsed<RecorderOptions>(json);
}

Notice parse_notice(const std::string& json) { return parsed<Notice>(json); }

std::shared_ptr<const Begin> Descriptions::begin(const std::string& json) {
  return remembered(begins_, json, [&] { return parsed<Begin>(json); });
}

std::shared_ptr<const End> Descriptions::end(const std::string& json) {
  return remembered(ends_, json, [&] {
    auto description = parsed<End>(json);
    description.kernels = pytorch::torch_launch("", description.kernels).kernels;
    return description;
  });
}

}  // namespace firstdiff::live
