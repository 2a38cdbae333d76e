// A session as Python would drive it, with the bundle's writer on another thread.
#include <gtest/gtest.h>
#include <sys/socket.h>

#include <algorithm>

#include "base/enum_names.h"
#include "capture/live/session.h"
#include "capture/pytorch/growing_bundle.h"
#include "tests/support/files.h"

namespace firstdiff::testing {
namespace {

class LiveSession : public ::testing::Test {
 protected:
  /// It is large enough to go through the shared memory.
  static constexpr int64_t kCount = 5000;

  LiveSession() {
    std::array<int, 2> ends{};
    EXPECT_EQ(socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()), 0);
    session.emplace(live::RecorderOptions{.path = path, .socket = ends[0]});
    const int shared = dup(session->recorder().shared_memory().descriptor());
    writer.emplace(path, pytorch::Opening{.shared_memory = shared});
    received = std::async(std::launch::async, [this, socket = ends[1]] {
      Channel channel{OwnedDescriptor(socket)};
      return writer->receive(channel, [] { return true; });
    });
  }

  [[nodiscard]] std::array<live::LiveStorage, 1> storages() {
    return {{{.number = 7,
              .address = reinterpret_cast<std::byte*>(x.data()),
              .bytes = kCount * 4,
              .misalignment = reinterpret_cast<intptr_t>(x.data()) % kAlignment,
              .watched = 1}}};
  }

  static std::string view_json() {
    return text(R"({{"name": "self", "type": {{"dtype": "float32", "shape": [{}]}},
                    "strides": [1]}})",
                kCount);
  }

  void begin_relu(const std::string& name) {
    const std::string json =
        text(R"({{"call": "aten::relu_", "arguments": "[]", "inputs": [{0}], "written": [{0}]}})",
             view_json());
    session->begin(json, name + '\0' + "3" + '\0' + "net" + '\0' + "train.py:4", storages());
  }

  Verdict end_relu() {
    const std::string json = text(R"({{"outputs": [{{"view": {0}}}],
        "translation": {{"op": "relu", "inputs": [{{"view": {0}}}], "outputs": [{0}]}}}})",
                                  view_json());
    EXPECT_FALSE(session->end(json, storages()));
    return session->finish().verdict;
  }

  Verdict relu_in_place(const std::string& name) {
    begin_relu(name);
    for (float& value : x) value = std::max(value, 0.F);
    return end_relu();
  }

  /// Hangs up, and opens what the writer made of it.
  Bundle finished(bool with_last_message) {
    if (with_last_message) session->take({.is_last = true});
    session.reset();
    EXPECT_EQ(received.get(), with_last_message);
    writer->finish({});
    writer.reset();
    return Bundle(path);
  }

  static std::vector<std::string> verdicts_in(const Bundle& bundle) {
    const Recording& recording = bundle.recording();
    std::vector<std::string> lines;
    for (size_t i = 0; const Layer& layer : recording.graph.layers)
      lines.push_back(
          text("{}: {}", layer.name, name_of(recording.layers.at(i++).finding.verdict)));
    return lines;
  }

  static std::vector<double> first_input_of(const Bundle& bundle, size_t layer) {
    return read_values(*bundle.values(bundle.recording().graph.layers.at(layer).inputs.at(0)));
  }

  ScratchFolder folder;
  std::filesystem::path path = folder / "b.h5";
  std::vector<float> x = std::vector<float>(kCount, -2);
  std::optional<pytorch::GrowingBundle> writer;
  std::future<bool> received;
  /// It is destroyed first, which ends the writer's thread.
  std::optional<live::Session> session;
};

TEST_F(LiveSession, JudgesAnInPlaceCallByWhatItsInputWas) {
  EXPECT_EQ(relu_in_place("right"), Verdict::kRounding);
  begin_relu("faulty");
  x.back() = 1;  // This would be right for the input as it is now.
  EXPECT_EQ(end_relu(), Verdict::kWrong);

  const Bundle bundle = finished(true);
  ASSERT_EQ(verdicts_in(bundle), (std::vector<std::string>{"right: rounding", "faulty: wrong"}));
  const std::vector<Layer>& layers = bundle.recording().graph.layers;
  EXPECT_EQ(layers[0].origin, (Origin{3, "net", "train.py:4"}));
  EXPECT_EQ(layers[1].inputs.at(0), layers[0].outputs.at(0).tensor);
  EXPECT_TRUE(first_input_of(bundle, 0) == std::vector<double>(kCount, -2));
  EXPECT_TRUE(first_input_of(bundle, 1) == std::vector<double>(kCount, 0));
  EXPECT_EQ(bundle.recording().layers[1].finding.first_failures.at(0).place.position, kCount - 1);
}

TEST_F(LiveSession, ListsAnUnseenWriteAndStoresWhatItLeft) {
  relu_in_place("a");
  x[17] = -5;
  relu_in_place("b");

  const Bundle bundle = finished(true);
  ASSERT_EQ(verdicts_in(bundle),
            (std::vector<std::string>{"a: rounding", "unseen write before b: incomplete",
                                      "b: rounding"}));
  EXPECT_EQ(first_input_of(bundle, 2).at(17), -5);
}

TEST_F(LiveSession, AHangUpDuringAnOperatorKeepsThatOperatorWithItsInput) {
  begin_relu("a");
  const Bundle bundle = finished(false);
  ASSERT_EQ(verdicts_in(bundle), std::vector<std::string>{"a: crashed"});
  EXPECT_TRUE(first_input_of(bundle, 0) == std::vector<double>(kCount, -2));
}

TEST_F(LiveSession, AHangUpBetweenOperatorsBlamesNone) {
  relu_in_place("a");
  EXPECT_EQ(verdicts_in(finished(false)),
            (std::vector<std::string>{"a: rounding", "the rest: incomplete"}));
}

}  // namespace
}  // namespace firstdiff::testing
