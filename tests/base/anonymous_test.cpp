#include "base/anonymous.h"

#include <gtest/gtest.h>

#include <utility>

namespace firstdiff {
namespace {

using Rewrites = std::initializer_list<std::pair<const char*, const char*>>;

void expect_rewrites(const Identity& identity, Rewrites rewrites) {
  for (const auto& [raw, expected] : rewrites) EXPECT_EQ(anonymous(raw, identity), expected);
}

TEST(Anonymous, RemovesHomesUsersAndHosts) {
  expect_rewrites(
      {{"/home/mark/"}, {"mark"}, {"mark-pc.lab.example", "mark-pc"}},
      {{"/home/mark/env/lib/libcudnn.so.9", "~/env/lib/libcudnn.so.9"},
       {"/home/mark:/home/mark/lib", "~:~/lib"},
       {"cannot open '/home/mark/a.h5'", "cannot open '~/a.h5'"},
       {"/home/marketa/env", "/home/<user>/env"},
       {"/nfs/home/mark/env", "/nfs/home/<user>/env"},
       {"/scratch/mark/pytest-of-mark/x", "/scratch/<user>/pytest-of-<user>/x"},
       {"mark", "<user>"},
       {"sent by mark@mark-pc.lab.example", "sent by <user>@<host>"},
       {"no GPU on mark-pc", "no GPU on <host>"},
       {"no file 'mark_model.pt' here", "no file '<user>_model.pt' here"},
       {"written at mark_train.py:12, twice", "written at <user>_train.py:12, twice"},
       {"a call of torch.mark or aten::mark.dim", "a call of torch.mark or aten::mark.dim"},
       {"it has no mark. Or mark...or two", "it has no mark. Or mark...or two"},
       {"/opt/benchmark/lib", "/opt/benchmark/lib"},
       {"the file has no end mark", "the file has no end mark"},
       {"", ""}});
}

TEST(Anonymous, LeavesNamesThatIdentifyNobody) {
  expect_rewrites({{"/root", "/", ""}, {"root", "cuda", "13", ""}, {"gpu"}},
                  {{"/root/.venv/lib", "~/.venv/lib"},
                   {"/rootfs/opt/root/lib", "/rootfs/opt/root/lib"},
                   {"the square root on a gpu", "the square root on a gpu"},
                   {"/usr/local/cuda/lib/libcublas.so.13", "/usr/local/cuda/lib/libcublas.so.13"}});
}

TEST(Anonymous, RemovesUrls) {
  expect_rewrites(
      {}, {{"403 for https://b.example/w.pt?X-Amz-Signature=abc, twice", "403 for <url>, twice"},
           {"cannot open 's3://key:it's/secret@bucket/w'.", "cannot open '<url>'."},
           {"OSError('https://example.org/t/token/x')\nagain", "OSError('<url>')\nagain"},
           {"retries exceeded with url: /w.pt?sig=abc (timeout)",
            "retries exceeded with url: <url> (timeout)"},
           {"proxy ci:token@proxy.example:80 refused", "proxy <url> refused"},
           {"see https://pytorch.org/docs/notes.html#tf32.",
            "see https://pytorch.org/docs/notes.html#tf32."},
           {"see https://pytorch.org/x?token=abc", "see <url>"},
           {"aten::sum(Tensor self, *, ScalarType? dtype=None) is it?  ",
            "aten::sum(Tensor self, *, ScalarType? dtype=None) is it?  "}});
}

TEST(Anonymous, KnowsThisProcess) {
  const char* home = std::getenv("HOME");
  if (home == nullptr || std::string_view(home).size() < 2) GTEST_SKIP() << "no home folder";
  EXPECT_EQ(anonymous(std::string(home) + "/a.h5"), "~/a.h5");
}

}  // namespace
}  // namespace firstdiff
