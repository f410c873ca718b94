// Captures backward passes: cheaply while they run, and in full only when someone looks.
#include <algorithm>
#include <cmath>

#include "dispatch/host.h"
#include "dispatch/state.h"
#include "observe/recorder.h"

namespace mg {

namespace {

// The cache outlives its observers, so it keeps old slots only while they are small.
constexpr size_t kOldSlotBytes = 1 << 20;

template <class T>
double sum_of_squares(const T* values, int64_t count) {
  constexpr int kLanes = 32;
  T lanes[kLanes] = {};
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) {
    for (int lane = 0; lane < kLanes; ++lane) lanes[lane] += values[i + lane] * values[i + lane];
  }
  double sum = 0;
  for (; i < count; ++i) sum += double{values[i]} * values[i];
  if (count >= kLanes) {
    for (T lane : lanes) sum += lane;
  }
  return sum;
}

// Not finite exactly when an element is not.
double root_mean_square(const Array& array) {
  const int64_t count = array.type->size;
  if (count == 0) return 0;
  double sum = 0;
  if (array.type->dtype == DType::Float32) sum = sum_of_squares(static_cast<const float*>(array.data), count);
  if (array.type->dtype == DType::Float64) sum = sum_of_squares(static_cast<const double*>(array.data), count);
  if (sum > 1e-30 && std::isfinite(sum)) return std::sqrt(sum / static_cast<double>(count));

  double largest = 0;  // the squares overflowed or vanished, so scale first
  for (int64_t i = 0; i < count; ++i) {
    if (!std::isfinite(array.at(i))) return std::fabs(array.at(i));
    largest = std::max(largest, std::fabs(array.at(i)));
  }
  if (largest == 0) return 0;
  sum = 0;
  for (int64_t i = 0; i < count; ++i) sum += (array.at(i) / largest) * (array.at(i) / largest);
  return largest * std::sqrt(sum / static_cast<double>(count));
}

double mean(const Array& array) {
  double sum = 0;
  for (int64_t i = 0; i < array.type->size; ++i) sum += array.at(i);
  return array.type->size ? sum / static_cast<double>(array.type->size) : 0;
}

void find_notes(Capture& capture, const Request& request, const Graph& graph) {
  const Structure& structure = capture.choice.bprop->structure;
  capture.notes.resize(graph.nodes.size());
  for (size_t i = 0; i < request.outputs.size(); ++i) {
    Value output = request.outputs[i];
    ensure_note(output, {});
    capture.roots.push_back({output.note, output.output});
    if (structure.roots[i].node != kNone) capture.notes[structure.roots[i].node] = output.note;
  }
  // From the outputs back, so that a leaf gets the note that its first reader saw, whatever it has become since.
  for (size_t i = graph.nodes.size(); i-- > 0;) {
    Note& note = *capture.notes[i];
    note.flags |= Note::Claimed;
    const auto ports = structure.inputs_of(structure.entries[i]);
    for (size_t k = 0; k < ports.size(); ++k) {
      if (ports[k].from.node != kNone) capture.notes[ports[k].from.node] = note.inputs()[k].note;
    }
  }
}

}  // namespace

Ref<Capture> begin_capture(const Request& request, const Graph& graph, const cache::Choice& choice,
                           std::span<const Ref<Array>> slots) {
  Ref<Capture> capture = new Capture;
  capture->choice = choice;
  capture->call = request.call;
  capture->parent_call = state().level;
  capture->sites = host::find_sites();
  find_notes(*capture, request, graph);

  capture->old_slots = std::exchange(choice.bprop->observed_slots, {});
  auto& remembered = choice.bprop->observed_slots;
  capture->slots.reserve(slots.size());
  remembered.reserve(slots.size());
  size_t bytes = 0;
  for (const auto& slot : slots) {
    capture->slots.emplace_back(slot.get());
    const size_t size = slot->type->bytes();
    const bool fits = slot->type->dtype != DType::Object && (size <= 8 || bytes + size <= kOldSlotBytes);
    remembered.emplace_back(fits ? slot.get() : nullptr);
    if (fits) bytes += size;
  }
  for (uint32_t target : choice.bprop->structure.targets) {
    const bool had_one = request.accumulate && graph.nodes[target]->extras->grad;
    capture->earlier_grads.emplace_back(had_one ? host::value_of(graph.nodes[target]->extras->grad).array.get()
                                                : nullptr);
  }
  return capture;
}

void finish_capture(Capture& capture, const Request& request, const Graph& graph, const Gradients& gradients) {
  const Bprop& bprop = *capture.choice.bprop;
  Recorder::Summary summary{0, bprop.id, capture.choice.status};
  summary.output = request.outputs.empty() ? 0 : mean(*request.outputs[0].array);
  for (const Value& output : request.outputs) capture.nonfinite |= !std::isfinite(root_mean_square(*output.array));
  capture.results.reserve(gradients.values.size());
  summary.gradient_sizes.reserve(gradients.values.size());
  for (size_t i = 0; i < gradients.values.size(); ++i) {
    const double size = root_mean_square(*gradients.values[i].array);
    capture.nonfinite |= !std::isfinite(size);
    capture.results.emplace_back(gradients.values[i].array.get());
    if (const uint32_t target = bprop.structure.targets[i]; target != kNone) {
      summary.gradient_sizes.emplace_back(graph.nodes[target]->id, size);
    }
  }

  State& now = state();
  if (now.levels == 0 && now.passes == 1) count_step();
  std::vector<Ref<Recorder>> recorders;
  for (Recorder* recorder = now.recorders; recorder; recorder = recorder->next) recorders.emplace_back(recorder);
  for (const auto& recorder : recorders) {
    recorder->tidy_tips();
    if (recorder == recorders.front()) {
      for (const auto& tip : recorder->tips) {
        if (tip->id > recorder->last_pass_at) capture.loose.push_back(tip);
      }
    }
    recorder->last_pass_at = next_id();
    recorder->add(capture, summary);
  }
  for (const auto& recorder : recorders) {
    if (!recorder->notify || (host::now() < recorder->due && Kept::bytes() <= recorder->room)) continue;
    Unwatched unwatched;
    host::call(Foreign(recorder->notify));
  }
}

}  // namespace mg
