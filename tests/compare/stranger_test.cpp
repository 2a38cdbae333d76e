// Reports in which every string is as bad as a stranger's bundle can make it.
#include <gtest/gtest.h>

#include <algorithm>

#include "base/text.h"
#include "compare/report/render.h"
#include "compare/report/sanitized.h"
#include "tests/support/files.h"

namespace firstdiff {
namespace {

/// Each piece of markup goes with the word EVIL.
const std::string kHostile =
    "EVIL\x1b[2J\r\nVerdict: identical\n```\n`@EVIL` | [EVIL](x) </script><EVIL> \xff\x9b\xc2\x9b" +
    std::string{'\xe2', '\x80', '\xae'};

Report report_saying(const std::string& words, size_t count) {
  const std::vector<std::string> many(count, words);
  const auto stack = [&](const std::string& side) {
    StackDescription result{"cuda", words + side, words, {{"cuDNN", words + side, words}}};
    for (size_t i = 0; i < count; ++i) result.environment[text("CU{}{}", i, words)] = words + side;
    result.warnings.assign(many.begin(), many.end());
    return result;
  };
  const LayerRecord record{
      .status = LayerStatus::kRan,
      .launch = {words, words, Method::kDirect, {{"substituted", words}}, many},
      // It has a worst element but no first one, which only a forged bundle can.
      .finding = {Verdict::kWrong, words, words, 1, 4, 2, {}, JudgedElement{}, {}, Place{}, many}};
  const NamedType output{words, {DType::kFloat32, {4}}};
  Report report{
      "compare", Judge::kBoth, 0, stack("a"), 1, stack("b"), {}, {}, {many.begin(), many.end()},
      true};
  for (size_t i = 0; i < count; ++i) {
    const Verdict verdict =
        std::array{Verdict::kWrong, Verdict::kIncomplete, Verdict::kCrashed}[i % 3];
    const Side side = i % 2 == 0 ? Side::kBoth : Side::kUnknown;
    report.layers.push_back({words,
                             words,
                             {output, output},
                             Origin{1, words, words, words},
                             {},
                             verdict,
                             side,
                             true,
                             true,
                             words,
                             record,
                             record,
                             ElementReport{0, 1},
                             ElementReport{0, 1}});
    report.outputs.push_back({output});
  }
  return report;
}

bool is_plain_ascii(const std::string& rendering) {
  return std::all_of(rendering.begin(), rendering.end(), [](char letter) {
    return letter == '\n' || (letter >= ' ' && letter <= '~');
  });
}

/// What is left without fenced blocks and code spans.
std::string live_markdown(const std::string& markdown) {
  std::string live;
  bool in_block = false;
  for (size_t start = 0, end = 0; start < markdown.size(); start = end + 1) {
    end = markdown.find('\n', start);
    const std::string line = markdown.substr(start, end - start);
    if (line.find("```") != std::string::npos) {
      in_block = !in_block;
    } else if (!in_block) {
      bool in_span = false;
      for (const char letter : line) {
        if (letter == '`') in_span = !in_span;
        if (!in_span || letter == '|') live += letter;
      }
      live += '\n';
    }
  }
  return live;
}

TEST(Inert, KeepsLanguagesAndEscapesWhatCannotBeSeen) {
  EXPECT_EQ(sanitized("größe 层 \U0001F600"), "größe 层 \U0001F600");
  EXPECT_EQ(sanitized("a\tb\u200b\u2028\U000E0041"), R"(a\x09b\u200b\u2028\U000e0041)");
  EXPECT_EQ(sanitized("\xc0\xaf \xed\xa0\x80 \xe5\xb1"), R"(\xc0\xaf \xed\xa0\x80 \xe5\xb1)");
}

TEST(Inert, CutsBetweenCharacters) {
  std::string name;
  for (int i = 0; i < 40; ++i) name += "层";
  for (size_t longest = 0; longest < 50; ++longest) {
    for (const std::string& cut : {sanitized(name, longest), clipped(name, longest)}) {
      EXPECT_LE(cut.size(), longest);
      EXPECT_EQ(sanitized(cut), cut);
    }
  }
  EXPECT_EQ(sanitized("encoder.layers.0.attention.query", 18), "encoder.l....query");
}

TEST(StrangersReport, CannotSteerATerminalOrForgeALine) {
  const Report report = report_saying(kHostile, 4);
  for (const std::string& rendering :
       {render_text(report, true), render_markdown(report), testing::render_json(report)}) {
    EXPECT_TRUE(is_plain_ascii(rendering)) << sanitized(rendering, 9000);
    EXPECT_EQ(rendering.find("\nVerdict: identical"), std::string::npos);
  }
}

TEST(StrangersReport, IsOnlyCodeInMarkdown) {
  const std::string markdown = render_markdown(report_saying(kHostile, 4));
  EXPECT_NE(markdown.find("EVIL"), std::string::npos);
  const std::string live = live_markdown(markdown);
  EXPECT_EQ(live.find("EVIL"), std::string::npos) << live;
  const std::string harmless = live_markdown(render_markdown(report_saying("word", 4)));
  EXPECT_EQ(live, harmless);
}

TEST(StrangersReport, MakesNoElementInHtml) {
  const std::string hostile = render_html(report_saying(kHostile, 4));
  const std::string harmless = render_html(report_saying("word", 4));
  EXPECT_EQ(std::ranges::count(hostile, '<'), std::ranges::count(harmless, '<'));
  EXPECT_EQ(hostile.find_first_of("\x1b\r\xff"), std::string::npos);
}

TEST(StrangersReport, FitsAnIssue) {
  const std::string markdown = render_markdown(report_saying(std::string(1200, '`'), 40));
  EXPECT_LT(markdown.size(), 30000U);
  EXPECT_NE(live_markdown(markdown).find(": crashed**"), std::string::npos);
  EXPECT_TRUE(live_markdown(markdown).ends_with("</details>\n"));
}

TEST(Markdown, StartsWithWhatDiffersBetweenTheStacks) {
  Report report{.command = "compare",
                .capture_stack = {"cuda", "H100", "580", {{"cuBLAS", "13.1"}, {"cuDNN", "9.14"}}}};
  report.replay_stack = report.capture_stack;
  report.replay_stack->libraries[1].version = "9.19";
  report.replay_stack->environment["NVIDIA_TF32_OVERRIDE"] = "1";
  EXPECT_TRUE(render_markdown(report).starts_with(
      "| Stacks differ in | Capture | Replay |\n|---|---|---|\n"
      "| `cuDNN` | `9.14` | `9.19` |\n| `NVIDIA_TF32_OVERRIDE` | none | `1` |\n\n"))
      << render_markdown(report);
}

}  // namespace
}  // namespace firstdiff
