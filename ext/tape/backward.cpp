#include "tape/backward.h"

#include <algorithm>

#include "dispatch/dispatch.h"
#include "dispatch/host.h"
#include "dispatch/state.h"
#include "observe/recorder.h"
#include "runtime/interpreter.h"
#include "tape/cache.h"
#include "tape/trace.h"

namespace mg {

namespace {

// Tensor replacement: this run's value for one slot of the cached tape.
Ref<Array> array_for(const Bprop::Slot& slot, const Graph& graph, const Request& request) {
  if (slot.kind == Bprop::Slot::Hook)
    return Array::box(host::call_out_for(graph.nodes[slot.node]->hooks(slot.position)));
  if (slot.kind != Bprop::Slot::Seed) return graph.saved[slot.saved].array;
  const Value& seed = request.seeds[slot.node];
  return seed.array ? seed.array : Array::filled(request.outputs[slot.node].type(), 1);
}

// The same with its node and note, for a pass that is itself recorded.
Value value_for(const Bprop::Slot& slot, Ref<Array> array, const Graph& graph, const Request& request) {
  if (slot.kind == Bprop::Slot::Seed && request.seeds[slot.node].array) return request.seeds[slot.node];
  if (slot.saved == kNone) return {std::move(array)};
  const Graph::Saved& saved = graph.saved[slot.saved];
  Value value{std::move(array), saved.node, nullptr, saved.output};
  if (Note* note = graph.nodes[slot.node]->note.get()) {
    const Note::Input made_by =
        slot.kind == Bprop::Slot::Input ? note->inputs()[slot.position] : Note::Input{note, slot.position};
    value.note = made_by.note, value.output = made_by.output;
  }
  return value;
}

bool must_be_recorded(const Request& request, const Graph& graph) {
  const State& now = state();
  if (request.accumulate || !now.grad_enabled) return false;
  return now.levels > 0 || (now.trace && now.trace->abstract) || graph.leads_elsewhere ||
         std::any_of(request.seeds.begin(), request.seeds.end(), [](const Value& seed) { return bool(seed.node); });
}

void free_saved(Graph& graph, const Structure& structure, uint64_t from) {
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    if (structure.entries[i].wanted && graph.nodes[i]->id >= from) graph.nodes[i]->free_saved();
  }
}

void add_to_grad(Node& leaf, const Ref<Array>& gradient) {
  for (;;) {
    const Foreign before = leaf.extras->grad;
    Ref<Array> sum = gradient;
    if (before) {
      const Ref<Array> earlier = host::value_of(before).array;
      Array* const arrays[] = {earlier.get(), gradient.get()};
      Type* const types[] = {earlier->type.get(), gradient->type.get()};
      execute(*signature_for(*operators.add, types, {}), arrays, &sum);
    }
    Foreign after = host::handle_for({std::move(sum)});
    if (leaf.extras->grad.get() != before.get()) continue;  // another thread added its own meanwhile
    leaf.extras->grad = std::move(after);
    return;
  }
}

// Two signs of a loop that piles graphs up: differentiated outputs that never die, and a graph that is differentiated
// again each time it has grown.
void watch_for_pile_up(const Request& request, const Graph& graph) {
  constexpr uint64_t kTooMany = 50;
  static uint64_t fewest_roots = 0, last_size = 0, growth = 0;
  for (const Value& output : request.outputs) {
    if (output.node) output.node->mark_root();
  }
  fewest_roots = std::min(fewest_roots, Node::live_roots());
  growth = graph.walked_before && graph.nodes.size() > last_size ? growth + 1 : 0;
  last_size = graph.nodes.size();
  if (Node::live_roots() < fewest_roots + kTooMany && growth < kTooMany) return;
  const bool growing = growth >= kTooMany / 2;  // a growing graph keeps its earlier roots alive too
  fewest_roots = Node::live_roots(), growth = 0;
  host::warn_of_pile_up(growing);
}

cache::Choice choose_tape(Graph& graph, const Request& request) {
  // Inside a rule, the pass is only traced: it is not one of the user's runs.
  if (state().trace && state().trace->abstract) return {new Bprop(std::move(graph.structure))};
  cache::Choice choice = cache::choose(std::move(graph.structure), request.site, request.why_direct);
  Bprop& bprop = *choice.bprop;
  bprop.leaves.clear();
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    if (!bprop.structure.entries[i].signature) bprop.leaves.push_back(graph.nodes[i]->id);
  }
  return choice;
}

}  // namespace

Gradients backward(const Request& request) {
  State& now = state();
  if (now.passes >= kMaxNesting) {
    throw Error(Error::Runtime, "backward: passes are nested " + std::to_string(kMaxNesting) +
                                    " deep, which is the limit; look for a hook or rule that differentiates itself");
  }
  Setting<uint32_t> nested(now.passes, now.passes + 1);

  std::vector<Node*> target_nodes;
  for (const Value& target : request.targets) target_nodes.push_back(target.node.get());
  Graph graph = lay_out(request.outputs, request.accumulate ? nullptr : &target_nodes);
  Gradients gradients{.recorded = must_be_recorded(request, graph)};
  const cache::Choice choice = choose_tape(graph, request);
  Bprop& bprop = *choice.bprop;

  std::vector<Ref<Array>> slots;
  slots.reserve(bprop.slots.size());
  for (const auto& slot : bprop.slots) slots.push_back(array_for(slot, graph, request));
  const bool frees = !gradients.recorded && request.free_from != UINT64_MAX;
  Ref<Capture> capture;
  if (now.observed()) {
    capture = begin_capture(request, graph, choice, slots);
  } else {
    bprop.observed_slots.clear();
  }

  std::vector<Value> flowing(bprop.tape->outputs.size());
  {
    Setting<std::vector<Ref<Array>>*> log(now.impure_results, capture ? &capture->impure_results : nullptr);
    if (gradients.recorded || now.trace) {
      std::vector<Value> values;
      for (size_t i = 0; i < slots.size(); ++i) {
        values.push_back(value_for(bprop.slots[i], std::move(slots[i]), graph, request));
      }
      graph.saved.clear();
      if (frees) free_saved(graph, bprop.structure, request.free_from);
      Setting<bool> recording(now.grad_enabled, gradients.recorded), inside(now.in_backward, true);
      Setting<uint32_t> away(now.looking_away, now.looking_away + !gradients.recorded);
      const bool only_traced = !gradients.recorded && !capture && !now.trace->abstract && !now.trace->lift_constants;
      flowing = only_traced && bprop.tape->pure() ? replay_whole(*bprop.tape, std::move(values))
                                                  : replay(*bprop.tape, std::move(values));
    } else {
      graph.saved.clear();
      if (frees) free_saved(graph, bprop.structure, request.free_from);
      Few<Ref<Array>, 16> arrays(flowing.size());
      const bool optimized = run_tape(*bprop.tape, slots.data(), arrays.data());
      if (capture) capture->optimized = optimized;
      for (size_t i = 0; i < flowing.size(); ++i) flowing[i].array = std::move(arrays[i]);
    }
  }

  auto next = flowing.begin();
  const auto& targets = bprop.structure.targets;
  gradients.values.resize(targets.size());
  for (size_t i = 0; i < targets.size(); ++i) {
    Value& gradient = gradients.values[i];
    if (bprop.gradient_of(targets[i]) != kNone) gradient = std::move(*next++);
    // A seed that came straight through still has its node, though this pass is not recorded.
    if (gradient.node && !gradients.recorded) gradient = detached(std::move(gradient));
    if (!gradient.array) {
      gradient.array =
          Array::filled(request.accumulate ? graph.nodes[targets[i]]->type(0) : request.targets[i].type(), 0);
    }
    if (request.accumulate) add_to_grad(*graph.nodes[targets[i]], gradient.array);
  }
  if (capture) finish_capture(*capture, request, graph, gradients);
  if (request.accumulate || (gradients.recorded && now.levels == 0 && request.free_from != UINT64_MAX && !now.trace)) {
    watch_for_pile_up(request, graph);
  }
  return gradients;
}

Value make_argument(Value value) {
  State& now = state();
  Type* const type = value.type();
  const Ref<Signature> identity = signature_for(*operators.identity, {&type, 1}, {});
  Value argument{value.array->data ? Array::view(*value.array, type) : Array::abstract(type)};
  if (now.trace) now.trace->add(*identity, {&value, 1}, {&argument, 1}, now.grad_enabled);
  argument.node = Node::make(*identity);
  argument.node->kind = Node::Argument;
  argument.node->flags = Node::Active;
  if (now.grad_enabled) argument.node->links()[0] = {value.node, nullptr, value.node ? value.output : 0};
  if (now.trace) now.trace->expect_nodes({&argument, 1});
  if (now.observed()) note_op(*identity, {&value, 1}, {&argument, 1});
  return argument;
}

}  // namespace mg
