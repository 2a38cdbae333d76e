#include "tools/doctor/conclusion.h"

#include <algorithm>

#include "base/enum_names.h"
#include "capture/stacks/place.h"

namespace firstdiff {
namespace {

class ConclusionWriter {
 public:
  explicit ConclusionWriter(DoctorResult& result) : result_(result) {}

  void run() {
    for (TestResult& test : result_.tests) {
      if (test.health != Health::kFailed) continue;
      // A model gets new data in each round, so even a steady fault may show in only some.
      if (test.failed_rounds < test.rounds && !runs_model(test.group))
        test.fault = std::max(test.fault, Verdict::kUnstable);
      if (test.suspect) {
        add_finding(text("{} is {}. That layer is a copy between devices: hardware suspected.",
                         test.name, test.detail));
      } else {
        test.suspect = suspect_of(test);
      }
    }
    set_verdict();
    if (result_.gpus.empty()) {
      add_finding("Nothing was tested: " + result_.tests.at(0).detail + ".");
      add_advice("See whether nvidia-smi lists a GPU. A container must be started with its GPUs.");
      return;
    }
    if (result_.hardware == Hardware::kHealthy) add_finding("The hardware passed every test.");
    for (const auto& [gpu, facts] : result_.gpus) explain_card(gpu);
    for (const TestResult& test : result_.tests) {
      if (test.health == Health::kWarning) explain_warning(test);
      if (test.health != Health::kFailed) continue;
      if (test.group == TestGroup::kLinks) explain_link(test);
      if (test.suspect != Suspect::kHardware) explain_model(test);
    }
    explain_gaps();
  }

 private:
  template <class Predicate>
  [[nodiscard]] bool any(const Predicate& predicate) const {
    return std::ranges::any_of(result_.tests, predicate);
  }

  /// Whether the same model had this health on another card of the same kind.
  [[nodiscard]] bool on_identical_card(const TestResult& test, Health health) const {
    const GpuFacts& own = result_.gpus.at(test.gpu.value());
    return any([&](const TestResult& other) {
      if (other.group != test.group || other.name != test.name || other.gpu == test.gpu)
        return false;
      const GpuFacts& twin = result_.gpus.at(other.gpu.value());
      return other.health == health && (health != Health::kFailed || other.fault == test.fault) &&
             twin.name == own.name && twin.multiprocessors == own.multiprocessors;
    });
  }

  /// The gravest result of one group on one card. A group that is missing has not run.
  [[nodiscard]] Health health_of(TestGroup group, int64_t gpu) const {
    std::optional<Health> gravest;
    for (const TestResult& test : result_.tests) {
      if (test.group == group && test.gpu == gpu)
        gravest = std::max(gravest.value_or(test.health), test.health);
    }
    return gravest.value_or(Health::kNotRun);
  }

  [[nodiscard]] Health card_health(int64_t gpu) const {
    const bool counted_errors = health_of(TestGroup::kCounters, gpu) == Health::kFailed;
    return std::max({health_of(TestGroup::kCopies, gpu), health_of(TestGroup::kMemory, gpu),
                     health_of(TestGroup::kArithmetic, gpu),
                     counted_errors ? Health::kFailed : Health::kPassed});
  }

  [[nodiscard]] Suspect suspect_of(const TestResult& test) const {
    if (!runs_model(test.group) || on_identical_card(test, Health::kPassed))
      return Suspect::kHardware;
    if (!test.known_fault.empty()) return Suspect::kLibrary;
    const Health card = card_health(test.gpu.value());
    if (card == Health::kFailed) return Suspect::kHardware;
    if (on_identical_card(test, Health::kFailed)) return Suspect::kLibrary;
    // A race in a library and a card that errs now and then look alike.
    if (test.fault >= Verdict::kUnstable) return Suspect::kUnknown;
    return card == Health::kPassed ? Suspect::kLibrary : Suspect::kUnknown;
  }

  void set_verdict() {
    result_.verdict = any([](const TestResult& test) { return test.health != Health::kAbsent; })
                          ? Verdict::kRounding
                          : Verdict::kIncomplete;
    bool cleared = !result_.gpus.empty();
    for (const TestResult& test : result_.tests) {
      if (test.health == Health::kFailed) result_.verdict = std::max(result_.verdict, test.fault);
      if (test.health == Health::kNotRun)
        result_.verdict = std::max(result_.verdict, Verdict::kIncomplete);
      cleared &= test.suspect != Suspect::kUnknown;
    }
    for (const auto& [gpu, facts] : result_.gpus) {
      cleared &= card_health(gpu) == Health::kPassed;
      cleared &= result_.gpus.size() == 1 || health_of(TestGroup::kLinks, gpu) == Health::kPassed;
    }
    result_.hardware = cleared ? Hardware::kHealthy : Hardware::kUnknown;
    if (any([](const TestResult& test) { return test.suspect == Suspect::kHardware; }))
      result_.hardware = Hardware::kSuspected;
  }

  void explain_card(int64_t gpu) {
    std::vector<std::string> failures;
    std::vector<std::string> alone;
    for (const TestResult& test : result_.tests) {
      if (test.gpu != gpu || test.suspect != Suspect::kHardware || test.peer) continue;
      if (!runs_model(test.group)) {
        failures.push_back(text("{} ({})", name_of(test.group), test.name));
      } else if (on_identical_card(test, Health::kPassed)) {
        alone.push_back(text("{} is {}", test.name, name_of(test.fault)));
      }
    }
    if (failures.empty() && alone.empty()) return;
    std::string finding = text("cuda:{}: hardware suspected.", gpu);
    if (!failures.empty())
      finding += text(" It fails {}, with no library loaded.", join(failures, ", "));
    if (!alone.empty()) finding += text(" On that card alone, {}.", join(alone, ", "));
    add_finding(finding);
    const std::string& address = result_.gpus.at(gpu).address;
    add_advice(text("Keep work off cuda:{}{} with CUDA_VISIBLE_DEVICES.", gpu,
                    address.empty() ? "" : text(" (PCI {})", address)));
    add_advice(
        "Look for Xid lines in dmesg. Check the card's cooling, power and seating, undo any "
        "overclocking, and try another driver.");
    add_advice(
        "Move the card to another slot or machine: a fault that goes with it is the card's.");
  }

  [[nodiscard]] bool link_passes(std::optional<int64_t> from, std::optional<int64_t> to,
                                 const char* route) const {
    return any([&](const TestResult& test) {
      return test.gpu == from && test.peer == to && test.name == route &&
             test.health == Health::kPassed;
    });
  }

  void explain_link(const TestResult& test) {
    std::string finding =
        text("{}: {} copies fail; hardware suspected.", place_of_test(test), test.name);
    if (link_passes(test.peer, test.gpu, test.name.c_str()))
      finding += " The other direction is right.";
    if (test.name == kDirectCopy && link_passes(test.gpu, test.peer, kStagedCopy)) {
      finding += " Staged through the host, they are right.";
      add_advice(
          "Copy through the host: x.cpu().to(device) in PyTorch, and NCCL_P2P_DISABLE=1 for NCCL.");
      add_advice(
          "Direct copies cross the PCIe bridges: turn off the IOMMU and ACS in the firmware's "
          "settings, or boot with iommu=pt.");
    }
    add_finding(finding);
  }

  void explain_model(const TestResult& test) {
    std::vector<std::string> places;
    for (const TestResult& other : result_.tests) {
      if (other.name == test.name && other.suspect == test.suspect && other.fault == test.fault)
        places.push_back(place_of_test(other));
    }
    const std::string fact =
        text("{} is {} on {}", test.name, name_of(test.fault), join(places, ", "));
    if (test.suspect == Suspect::kUnknown) {
      add_finding(text("{}. That may be a library or the card: these tests cannot tell.", fact));
      add_advice("Run the same on another card, and with other libraries (--stack).");
    } else if (test.known_fault.empty()) {
      add_finding(text("Library fault suspected: {}.", fact));
      add_advice("Try other versions of cuDNN and cuBLAS (--stack).");
    } else {
      add_finding(text("Library fault: {}. {}", fact, test.known_fault));
    }
    for (const std::string& remedy : test.remedies) add_advice(remedy);
  }

  void explain_warning(const TestResult& test) {
    if (test.group == TestGroup::kLibraries) {
      add_finding("The libraries are mixed: " + test.detail + ".");
      add_advice(
          "See `firstdiff stacks --files`, and take the other copy off LD_LIBRARY_PATH and "
          "LD_PRELOAD.");
    } else {
      add_finding(text("{}: {}", place_of_test(test), join(test.diagnosis, " ")));
    }
  }

  void explain_gaps() {
    const auto not_run = [](const TestResult& test) { return test.health == Health::kNotRun; };
    if (const int64_t count = std::ranges::count_if(result_.tests, not_run); count > 0)
      add_finding(
          text("{} could not run, so a fault may have gone unseen.", count_text(count, "test")));
    const bool lacks_library = library_version(result_.libraries, "cuDNN").empty() ||
                               library_version(result_.libraries, "cuBLAS").empty();
    if (lacks_library &&
        any([&](const TestResult& test) { return not_run(test) && runs_model(test.group); })) {
      add_advice(
          "Models need cuDNN and cuBLAS: `firstdiff stacks` lists the folders that --stack "
          "can take.");
    }
    std::vector<std::string> others;
    for (const int64_t gpu : result_.left_out) others.push_back(text("cuda:{}", gpu));
    if (!others.empty()) {
      add_finding(text("Not tested (--device): {}, and copies to and from {}.", join(others, ", "),
                       others.size() == 1 ? "it" : "them"));
    }
    if (any([](const TestResult& test) { return test.timed_out; }))
      add_advice(
          "A GPU that is busy, or a short --timeout, looks like a hang: rule those out first.");
    if (!result_.only.empty())
      add_finding(text("Nothing was tested but {} (--only).", join(result_.only, ", ")));
    if (result_.verdict == Verdict::kRounding)
      add_advice("A fault that comes with heat or time may need a soak: --minutes 30.");
  }

  void add_finding(const std::string& sentence) { add_once(result_.findings, sentence); }
  void add_advice(const std::string& sentence) { add_once(result_.advice, sentence); }

  DoctorResult& result_;
};

}  // namespace

void add_round(std::vector<TestResult>& tests, TestResult result) {
  result.rounds = result.health == Health::kNotRun ? 0 : 1;
  result.failed_rounds = result.health == Health::kFailed ? 1 : 0;
  const auto earlier = std::ranges::find_if(tests, [&](const TestResult& test) {
    return std::tie(test.group, test.name, test.gpu, test.peer) ==
           std::tie(result.group, result.name, result.gpu, result.peer);
  });
  if (earlier == tests.end()) return tests.push_back(std::move(result));
  result.rounds = earlier->rounds += result.rounds;
  result.failed_rounds = earlier->failed_rounds += result.failed_rounds;
  if (std::pair(result.health, result.fault) > std::pair(earlier->health, earlier->fault))
    *earlier = std::move(result);
}

void conclude(DoctorResult& result) { ConclusionWriter(result).run(); }

std::string place_of_test(const TestResult& test) {
  if (!test.gpu) return "";
  return text("cuda:{}{}", *test.gpu, test.peer ? text(" to cuda:{}", *test.peer) : "");
}

}  // namespace firstdiff
