// Notes: what a bundle or a report tells its reader beside the results.
#pragma once

#include <array>
#include <string>
#include <tuple>
#include <vector>

namespace firstdiff {

/// A note that the program itself acts on has a kind of its own. Bundles store these names.
enum class NoteKind {
  kRemark,           ///< It is only shown.
  kReplayOption,     ///< The replay ran with another precision or other settings than the capture.
  kTolerance,        ///< The user's tolerance took the place of the derived bounds.
  kRunOptions,       ///< The detail lists the options that changed how layers ran.
  kMinusInfinity,    ///< A conversion turned a mask's large negative values into -inf.
  kRanOnCpu,         ///< The detail says why --device auto found no GPU.
  kReplayStopped,    ///< The detail says why.
  kReduced,          ///< `reduce` wrote the bundle.
  kMixedLibraries,   ///< The libraries that were loaded do not belong together.
  kCorruptTransfer,  ///< Data changed on its way between the host and a GPU.
  kTimeout,          ///< A layer or a test ran for longer than --timeout.
};
constexpr auto enum_names(NoteKind /*tag*/) {
  return std::array{"remark",          "replay_option",    "tolerance",      "run_options",
                    "minus_infinity",  "ran_on_cpu",       "replay_stopped", "reduced",
                    "mixed_libraries", "corrupt_transfer", "timeout"};
}

struct Note {
  NoteKind kind = NoteKind::kRemark;
  std::string detail;  ///< What follows the opening words, for the kinds that have any.

  Note() = default;
  Note(NoteKind note_kind, std::string words) : kind(note_kind), detail(std::move(words)) {}
  // NOLINTBEGIN(google-explicit-constructor): most notes are remarks.
  Note(std::string remark) : detail(std::move(remark)) {}
  Note(const char* remark) : detail(remark) {}
  // NOLINTEND(google-explicit-constructor)

  /// The note as reports show it.
  [[nodiscard]] std::string sentence() const;

  /// For base/binary_codec.h, which finds the members only of a struct without constructors.
  auto members() { return std::tie(kind, detail); }

  bool operator==(const Note&) const = default;
};

using Notes = std::vector<Note>;

std::vector<std::string> sentences_of(const Notes& notes);

/// The first note of that kind, or null.
const Note* find_note(const Notes& notes, NoteKind kind);

/// Adds the note unless an equal one is there.
void add_once(Notes& notes, const Note& note);

/// Restores the kind of a note from a file that holds only sentences: a bundle of version 1, or a
/// JSON report. No other code may look at a note's words.
Note note_from_sentence(const std::string& sentence);

}  // namespace firstdiff
