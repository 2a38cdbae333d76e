#include "capture/stacks/stack_finder.h"

#include <gtest/gtest.h>

#include <array>
#include <cstdio>
#include <cstdlib>
#include <optional>

#include "base/anonymous.h"
#include "base/text.h"
#include "tests/support/files.h"

namespace firstdiff {
namespace {

namespace fs = std::filesystem;
using testing::fails_with;
using testing::mentions;

class StackFinder : public ::testing::Test {
 protected:
  using Names = std::vector<std::string>;

  StackFinder() {
    if (const char* path = std::getenv("LD_LIBRARY_PATH")) saved_path_ = path;
    unsetenv("LD_LIBRARY_PATH");
  }
  ~StackFinder() override {
    unsetenv("LD_LIBRARY_PATH");
    if (saved_path_) setenv("LD_LIBRARY_PATH", saved_path_->c_str(), 1);
  }

  static fs::path standins() { return fs::canonical("/proc/self/exe").parent_path() / "standins"; }

  [[nodiscard]] fs::path at(const std::string& name) const {
    return fs::canonical(scratch_.path()) / name;
  }
  [[nodiscard]] std::string shown(const std::string& name) const {
    return anonymous(at(name).string());
  }

  void touch(const std::string& folder, const Names& names) {
    for (const std::string& name : names) scratch_.write(text("{}/{}", folder, name), "");
  }

  /// Copies hollow libraries of release 1 or 2. With `full_names` they lie as in a toolkit, behind
  /// links; otherwise as in a wheel.
  void install(const std::string& folder, int release, bool full_names,
               const Names& names = {"libcudnn.so.9", "libcudnn_graph.so.9", "libcublas.so.13",
                                     "libcublasLt.so.13"}) const {
    fs::create_directories(at(folder));
    for (const std::string& name : names) {
      const std::string file = full_names ? text("{}.{}.0", name, release) : name;
      fs::copy_file(standins() / text("release{}", release) / name, at(folder) / file);
      if (full_names) fs::create_symlink(file, at(folder) / name);
    }
  }

  void set_library_path(const Names& folders) const {
    Names paths;
    for (const std::string& folder : folders) paths.push_back(at(folder));
    setenv("LD_LIBRARY_PATH", join(paths, ":").c_str(), 1);
  }

  [[nodiscard]] std::vector<fs::path> paths(const Names& folders) const {
    std::vector<fs::path> result;
    for (const std::string& folder : folders) result.push_back(at(folder));
    return result;
  }

  [[nodiscard]] Names found(const Names& folders) const {
    const PreparedStack stack(paths(folders));
    Names files;
    for (const fs::path& file : stack.files().libraries) {
      files.push_back(file.lexically_relative(fs::canonical(scratch_.path())));
    }
    return files;
  }

  /// What a new process prints after loading libraries. `variables` are assignments for a shell.
  static std::string load(const std::string& variables, const std::string& arguments) {
    // A preloaded library comes before ASan's, which ASan otherwise takes for an error.
    const std::string command =
        text("ASAN_OPTIONS=verify_asan_link_order=0:detect_odr_violation=0 {} '{}' {} 2>&1",
             variables, (standins() / "firstdiff_load_stack").string(), arguments);
    // NOLINTNEXTLINE(cert-env33-c): the test wrote the command itself.
    const std::unique_ptr<FILE, int (*)(FILE*)> pipe(popen(command.c_str(), "r"), pclose);
    std::array<char, 8192> output{};
    return {output.data(), std::fread(output.data(), 1, output.size(), pipe.get())};
  }

  [[nodiscard]] std::string load_stack(const Names& folders, std::string variables = "",
                                       std::string arguments = "") const {
    const PreparedStack stack(paths(folders));
    for (const auto& [name, value] : stack.environment())
      variables += text(" {}='{}'", name, value);
    for (const fs::path& file : stack.files().libraries) arguments += text(" '{}'", file.string());
    return load(variables, arguments);
  }

 private:
  testing::ScratchFolder scratch_;
  std::optional<std::string> saved_path_;
};

TEST_F(StackFinder, ChangesNothingWithoutFolders) {
  const PreparedStack stack({});
  EXPECT_TRUE(stack.files().libraries.empty());
  EXPECT_TRUE(stack.environment().empty());
}

TEST_F(StackFinder, KnowsTheLayouts) {
  const std::string site = "venv/lib/python3.12/site-packages";
  const std::vector<std::pair<std::string, Names>> layouts{
      {"plain", {"plain"}},
      {"toolkit/lib64", {"toolkit"}},
      {"cross/targets/x86_64-linux/lib", {"cross"}},
      {"conda/lib", {"conda"}},
      {"usr/lib/x86_64-linux-gnu", {"usr", "usr/lib", "usr/lib/x86_64-linux-gnu"}},
      {site + "/nvidia/cudnn/lib", {"venv", site, site + "/nvidia", site + "/nvidia/cudnn"}},
      {"old/lib/python3.8/site-packages/torch/lib", {"old", "old/lib/python3.8/site-packages"}},
  };
  for (const auto& [folder, roots] : layouts) {
    touch(folder, {"libcudnn.so.8", "libcudnn_static.a", "libcudnn.so.8.debug", "libz.so.1"});
    for (const std::string& root : roots) {
      EXPECT_EQ(found({root}), Names{folder + "/libcudnn.so.8"}) << root;
    }
  }
}

TEST_F(StackFinder, OrdersDependenciesFirst) {
  touch("s", {"libcudnn.so.9", "libcudnn_cnn.so.9", "libcudnn_ops.so.9", "libcudnn_graph.so.9",
              "libcublas.so.13", "libcublasLt.so.13", "libnvrtc.so.13"});
  EXPECT_EQ(found({"s"}), (Names{"s/libcublasLt.so.13", "s/libcublas.so.13", "s/libnvrtc.so.13",
                                 "s/libcudnn_graph.so.9", "s/libcudnn_ops.so.9",
                                 "s/libcudnn_cnn.so.9", "s/libcudnn.so.9"}));
}

TEST_F(StackFinder, TakesOneReleaseFromAFolderWithSeveral) {
  touch("s", {"libcudnn.so.8", "libcudnn_ops_infer.so.8", "libcudnn.so.9", "libcudnn_ops.so.9"});
  EXPECT_EQ(found({"s"}), (Names{"s/libcudnn_ops.so.9", "s/libcudnn.so.9"}));
  fs::create_symlink("libcudnn.so.8", at("s/libcudnn.so"));
  EXPECT_EQ(found({"s"}), (Names{"s/libcudnn_ops_infer.so.8", "s/libcudnn.so.8"}));
}

TEST_F(StackFinder, LaterFoldersWinLibraryByLibrary) {
  touch("a", {"libcublas.so.13", "libcudnn.so.9", "libcudnn_graph.so.9", "libcudnn_ext.so.9"});
  touch("whole", {"libcudnn.so.9", "libcudnn_graph.so.9"});
  touch("front", {"libcudnn.so.9"});
  touch("seven", {"libcudnn.so.7"});
  EXPECT_EQ(found({"a", "whole"}),
            (Names{"a/libcublas.so.13", "whole/libcudnn_graph.so.9", "whole/libcudnn.so.9"}));
  EXPECT_EQ(found({"whole", "front"}), (Names{"whole/libcudnn_graph.so.9", "front/libcudnn.so.9"}));
  EXPECT_EQ(found({"a", "seven"}), (Names{"a/libcublas.so.13", "seven/libcudnn.so.7"}));
}

TEST_F(StackFinder, NamesWhatIsWrongWithAFolder) {
  touch("empty", {"libz.so.1"});
  touch("kit/stubs", {"libcublas.so"});
  touch("part", {"libcudnn_ops.so.9"});
  const auto prepare = [&](const char* folder) {
    return [this, folder] { const PreparedStack stack({at(folder)}); };
  };
  EXPECT_TRUE(fails_with(prepare("absent"), {"absent", "does not exist"}));
  EXPECT_TRUE(fails_with(prepare("empty/libz.so.1"), {"not a folder"}));
  EXPECT_TRUE(fails_with(prepare("empty"), {"empty", "no cuDNN or cuBLAS"}));
  EXPECT_TRUE(fails_with(prepare("kit/stubs"), {"only stubs"}));
  EXPECT_TRUE(fails_with(prepare("part"), {"libcudnn_ops.so.9", "main library"}));
}

TEST_F(StackFinder, ReplacesThePathButKeepsTheDriver) {
  touch("s", {"libcudnn.so.9"});
  touch("stubs", {"libcuda.so.1"});
  touch("other", {"libz.so.1"});
  touch("driver", {"libcuda.so.1"});
  set_library_path({"stubs", "other", "driver"});
  fs::path links;
  {
    const PreparedStack stack({at("s")});
    const std::string path = stack.environment().at("LD_LIBRARY_PATH");
    links = path.substr(0, path.find(':'));
    EXPECT_EQ(path, join(Names{links, at("s"), at("driver")}, ":"));
    EXPECT_EQ(fs::read_symlink(links / "libcudnn.so"), at("s/libcudnn.so.9"));
  }
  EXPECT_FALSE(fs::exists(links));
}

TEST_F(StackFinder, LoadsTheNamedReleaseDespiteAnotherOnThePath) {
  install("wheel", 2, false);
  install("system", 1, true);
  set_library_path({"system"});
  EXPECT_TRUE(mentions(load("", ""), {"cuDNN 9.1.0", "cuBLAS 13.1.0"}));
  const std::string loaded = load_stack({"wheel"});
  EXPECT_TRUE(mentions(loaded, {"cuDNN 9.2.0 " + shown("wheel/libcudnn.so.9"), "cuBLAS 13.2.0",
                                "cuBLASLt 13.2.0", shown("wheel/libcudnn_graph.so.9")}));
  EXPECT_EQ(loaded.find("warning"), std::string::npos) << loaded;
}

TEST_F(StackFinder, LinksOutrankAForeignPartWithTheFullName) {
  install("wheel", 1, false);
  install("system", 1, true);
  touch("system", {"libcuda.so.1"});
  set_library_path({"wheel", "system"});
  // The trap: the wheel comes first, yet its front library finds the other's longer name.
  EXPECT_TRUE(mentions(load("", ""), {"warning: cuDNN is a mixture", shown("system")}));
  const std::string loaded = load_stack({"wheel"});
  EXPECT_TRUE(mentions(loaded, {shown("wheel/libcudnn_graph.so.9")}));
  EXPECT_EQ(loaded.find(shown("system")), std::string::npos) << loaded;
}

TEST_F(StackFinder, RefusesAPartFromElsewhere) {
  install("whole", 2, false);
  install("front", 2, false, {"libcudnn.so.9"});
  install("system", 1, true);
  touch("system", {"libcuda.so.1"});
  set_library_path({"system"});
  EXPECT_TRUE(mentions(load_stack({"front"}), {"refused", "the stack lacks libcudnn_graph"}));
  EXPECT_TRUE(
      mentions(load_stack({"whole"}, "LD_PRELOAD=" + at("system/libcublasLt.so.13").string()),
               {"refused", "cublasLtGetProperty", "system/libcublasLt.so.13.1.0"}));
  EXPECT_TRUE(
      mentions(load_stack({"whole"}, "", "--late " + at("system/libcudnn_graph.so.9").string()),
               {"refused", "system/libcudnn_graph.so.9.1.0", "mixture"}));
}

TEST_F(StackFinder, SaysWhenALibraryComesFromTheEnvironment) {
  install("wheel", 2, false, {"libcudnn.so.9", "libcudnn_graph.so.9"});
  install("system", 1, true);
  set_library_path({"system"});
  EXPECT_TRUE(mentions(load_stack({"wheel"}), {"cuDNN 9.2.0", "cuBLAS 13.1.0",
                                               "no cuBLAS, so it comes from the environment"}));
}

TEST_F(StackFinder, RefusesAFileThatIsNoLibrary) {
  touch("s", {"libcudnn.so.9"});
  EXPECT_TRUE(mentions(load_stack({"s"}), {"refused: cannot load", "s/libcudnn.so.9"}));
}

}  // namespace
}  // namespace firstdiff
