#include "formats/core/note.h"

#include <algorithm>

namespace firstdiff {
namespace {

using Wording = std::pair<NoteKind, std::string_view>;

// Released files hold these words, so note_from_sentence() must go on knowing them.
constexpr std::array<Wording, 7> kOpeningWords{{
    {NoteKind::kReplayOption, "replayed with "},
    {NoteKind::kTolerance, "judged by --rtol "},
    {NoteKind::kRunOptions, "layers ran with "},
    {NoteKind::kMinusInfinity, "--precision gave -inf where "},
    {NoteKind::kRanOnCpu, "ran on the CPU, since "},
    {NoteKind::kReplayStopped, "the replay stopped: "},
    {NoteKind::kReduced, "reduced from layer "},
}};
constexpr std::array<Wording, 4> kInnerWords{{
    {NoteKind::kMixedLibraries, "a mixture"},
    {NoteKind::kMixedLibraries, "two copies of"},
    {NoteKind::kMixedLibraries, "not in the named stack"},
    {NoteKind::kCorruptTransfer, "changed on its way between the host and a GPU"},
}};

}  // namespace

std::string Note::sentence() const {
  const auto* opening = std::ranges::find(kOpeningWords, kind, &Wording::first);
  return opening == kOpeningWords.end() ? detail : std::string(opening->second) + detail;
}

std::vector<std::string> sentences_of(const Notes& notes) {
  std::vector<std::string> sentences;
  for (const Note& note : notes) sentences.push_back(note.sentence());
  return sentences;
}

const Note* find_note(const Notes& notes, NoteKind kind) {
  const auto found = std::ranges::find(notes, kind, &Note::kind);
  return found == notes.end() ? nullptr : &*found;
}

void add_once(Notes& notes, const Note& note) {
  if (std::ranges::count(notes, note) == 0) notes.push_back(note);
}

Note note_from_sentence(const std::string& sentence) {
  for (const auto& [kind, words] : kOpeningWords) {
    if (sentence.starts_with(words)) return {kind, sentence.substr(words.size())};
  }
  for (const auto& [kind, words] : kInnerWords) {
    if (sentence.find(words) != std::string::npos) return {kind, sentence};
  }
  return sentence;
}

}  // namespace firstdiff
