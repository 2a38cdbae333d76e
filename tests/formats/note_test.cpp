#include "formats/core/note.h"

#include <gtest/gtest.h>

#include "formats/core/json_fields.h"

namespace firstdiff::testing {
namespace {

TEST(Notes, TheSentencesOfReleasedFilesGetTheirKindsBack) {
  const std::map<std::string, NoteKind> released{
      {"replayed with --precision fp16", NoteKind::kReplayOption},
      {"judged by --rtol 0.1 and --atol 0, not by the derived bounds", NoteKind::kTolerance},
      {"layers ran with --repeat 3", NoteKind::kRunOptions},
      {"--precision gave -inf where 'mask' has negative values", NoteKind::kMinusInfinity},
      {"ran on the CPU, since this PyTorch sees no GPU", NoteKind::kRanOnCpu},
      {"the replay stopped: out of host memory", NoteKind::kReplayStopped},
      {"reduced from layer 3 of 9", NoteKind::kReduced},
      {"two copies of libcudnn are loaded: a and b", NoteKind::kMixedLibraries},
      {"cuDNN is a mixture of files from a and b", NoteKind::kMixedLibraries},
      {"a tensor of 4 B changed on its way between the host and a GPU", NoteKind::kCorruptTransfer},
      {"replayed by the PyTorch of python3", NoteKind::kRemark},
  };
  for (const auto& [sentence, kind] : released) {
    const Note note = note_from_sentence(sentence);
    EXPECT_EQ(note.kind, kind) << sentence;
    EXPECT_EQ(note.sentence(), sentence);
  }
}

TEST(Notes, AStoredNoteKeepsItsKindWhateverItsWordsAre) {
  const Notes notes{"reduced from layer 3 of 9", {NoteKind::kReduced, "\xff"}, "\xff"};
  EXPECT_EQ(from_json_value<Notes>(to_json_value(notes)), notes);
  EXPECT_EQ(find_note(notes, NoteKind::kReduced), &notes[1]);
}

}  // namespace
}  // namespace firstdiff::testing
