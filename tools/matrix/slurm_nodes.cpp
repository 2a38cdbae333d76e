#include "tools/matrix/slurm_nodes.h"

#include <algorithm>
#include <cstdlib>
#include <map>
#include <set>

#include "base/error.h"
#include "base/process.h"
#include "capture/stacks/cache.h"
#include "capture/stacks/discovery.h"

namespace firstdiff {
namespace {

std::vector<std::string> ask_slurm(const std::vector<std::string>& words,
                                   const std::function<void()>& tick) {
  CapturedCommand command(words);
  for (; !command.status(); usleep(5000)) tick();
  // scontrol exits with 0 for a host list that it cannot read.
  const std::string output = command.output();
  if (command.status() != 0 || (output.empty() && !command.errors().empty()))
    fail("Slurm's `{} {}` failed: {}", words.at(0), words.at(1), complaint_in(command.errors()));
  return parts_between(output, '\n');
}

/// Counts the GPUs in a list such as "gpu:a100:4(S:0,1),gpu:t4:2,shard:8".
int64_t gpus_among(std::string resources) {
  for (size_t open = 0; (open = resources.find('(')) != std::string::npos;)
    resources.erase(open, std::min(resources.find(')', open), resources.size()) - open + 1);
  int64_t count = 0;
  for (const std::string& resource : parts_between(resources, ',')) {
    if (resource.starts_with("gpu:"))
      count += std::strtoll(resource.c_str() + resource.rfind(':') + 1, nullptr, 10);
  }
  return count;
}

/// The GPUs that this process's job has on each of its nodes.
std::map<std::string, int64_t> gpus_of_job(const std::function<void()>& tick) {
  std::map<std::string, int64_t> gpus;
  for (const std::string& line : ask_slurm(
           {"scontrol", "show", "job", "--details", environment_variable("SLURM_JOB_ID")}, tick)) {
    // Such as "  Nodes=n[1-2] CPU_IDs=0-1 Mem=1 GRES=gpu:a100:2(IDX:0-1)".
    std::map<std::string, std::string> values;
    for (const std::string& word : parts_between(line, ' '))
      values[word.substr(0, word.find('='))] = word.substr(word.find('=') + 1);
    if (!values.contains("Nodes") || !values.contains("CPU_IDs")) continue;
    for (const std::string& name :
         ask_slurm({"scontrol", "show", "hostnames", values["Nodes"]}, tick))
      gpus[name] = gpus_among(values["GRES"]);
  }
  return gpus;
}

/// What lets a task use a node that is closed to others.
enum class NodeAccess { kNone, kReservation, kJob };

/// Whether a task would wait in the queue until someone repairs or frees the node.
bool takes_no_task(const std::string& state, NodeAccess node_access) {
  const auto is = [&](const char* start) { return state.starts_with(start); };
  const bool broken = is("down") || is("drained") || is("inval") || is("future") ||
                      state.ends_with('*') || (is("fail") && !is("failing"));
  const bool closing = is("draining") || is("failing") || is("perfctrs");
  const bool reserved = is("maint") || is("reserved") || state.ends_with('$');
  return broken || (closing && node_access != NodeAccess::kJob) ||
         (reserved && node_access == NodeAccess::kNone);
}

struct NodeListing {
  std::map<std::string, SlurmNode> nodes;
  std::vector<std::string> by_default;  ///< The nodes of the named or the default partition.
};

NodeListing list_nodes(const std::string& partition, NodeAccess node_access,
                       const std::function<void()>& tick) {
  NodeListing listing;
  for (const std::string& line :
       ask_slurm({"sinfo", "--Node", "--noheader", "--format=%N|%P|%T|%G|%c|%a|%E|",
                  partition.empty() ? "--all" : "--partition=" + partition},
                 tick)) {
    const std::vector<std::string> fields = parts_between(line, '|');
    if (fields.size() < 7) fail("sinfo printed '{}', where seven fields were asked for", line);
    SlurmNode node{.name = fields[0],
                   .partition = fields[1],
                   .gpus = gpus_among(fields[3]),
                   .cpus = std::max<int64_t>(std::strtoll(fields[4].c_str(), nullptr, 10), 1)};
    const bool is_default = node.partition.ends_with('*');
    if (is_default) node.partition.pop_back();
    if (takes_no_task(fields[2], node_access)) {
      node.obstacle = text("Slurm lists the node as {}", fields[2]);
      if (fields[6] != "none") node.obstacle += text(" ({})", fields[6]);
    } else if (fields[5] != "up" && node_access != NodeAccess::kJob) {
      node.obstacle = text("Slurm lists the partition {} as {}", node.partition, fields[5]);
    }
    if (is_default || !partition.empty()) listing.by_default.push_back(node.name);
    if (is_default || !listing.nodes.contains(node.name)) listing.nodes[node.name] = node;
  }
  return listing;
}

}  // namespace

bool in_slurm_allocation() { return !environment_variable("SLURM_JOB_ID").empty(); }

int64_t gpus_given_by_slurm() {
  if (environment_variable("SLURM_STEP_ID").empty()) return 0;
  // A task may be bound to fewer GPUs than its step has on the node.
  const std::string named = environment_variable("CUDA_VISIBLE_DEVICES");
  if (named.find(',') != std::string::npos) return std::ranges::count(named, ',') + 1;
  if (!named.empty()) return 0;  // One card, or a word such as NoDevFiles.
  return std::strtoll(environment_variable("SLURM_GPUS_ON_NODE").c_str(), nullptr, 10);
}

std::vector<SlurmNode> slurm_nodes(std::string host_list, const std::string& partition,
                                   bool has_reservation, const std::function<void()>& tick) {
  for (const char* program : {"srun", "sinfo", "scontrol"}) {
    if (!is_program(program))
      fail(
          "--slurm needs Slurm's {}, which is not on the path; --merge takes results that were "
          "gathered in another way",
          program);
  }
  const bool allocated = in_slurm_allocation();
  if (allocated && !partition.empty())
    fail("--partition is of no use within a Slurm job, whose nodes are already chosen");
  if (allocated && host_list.empty()) host_list = environment_variable("SLURM_JOB_NODELIST");
  NodeAccess node_access = has_reservation ? NodeAccess::kReservation : NodeAccess::kNone;
  std::map<std::string, int64_t> held;
  if (allocated) {
    node_access = NodeAccess::kJob;
    held = gpus_of_job(tick);
  }
  const NodeListing listing = list_nodes(partition, node_access, tick);
  std::vector<SlurmNode> nodes;
  std::set<std::string> seen;
  for (const std::string& name :
       host_list.empty() ? listing.by_default
                         : ask_slurm({"scontrol", "show", "hostnames", host_list}, tick)) {
    if (!seen.insert(name).second) continue;
    const auto found = listing.nodes.find(name);
    SlurmNode& node = nodes.emplace_back(
        found != listing.nodes.end()
            ? found->second
            : SlurmNode{.name = name,
                        .obstacle = partition.empty() ? "Slurm has no such node"
                                                      : "the partition has no such node"});
    if (held.contains(name)) {
      node.gpus_outside_job = node.gpus - held[name];
      node.gpus = held[name];
    }
  }
  if (nodes.empty()) {
    fail("Slurm lists no node in {}; see `sinfo`, and give --partition or --nodes",
         partition.empty() ? "a default partition" : text("the partition '{}'", partition));
  }
  return nodes;
}

std::string complaint_in(const std::string& printed) {
  std::vector<std::string> lines = parts_between(printed, '\n');
  std::erase(lines, "");
  // The task's own complaint says more than Slurm's account of its end.
  for (const char* sign : {"firstdiff: ", "error: ", "unrecognized option"}) {
    for (const std::string& line : lines) {
      if (line.find(sign) != std::string::npos) return line;
    }
  }
  return lines.empty() ? "" : lines.back();
}

}  // namespace firstdiff
