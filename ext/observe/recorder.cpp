#include "observe/recorder.h"

#include "dispatch/host.h"
#include "dispatch/state.h"

namespace mg {

namespace {
constexpr size_t kMaxTips = 64, kMaxHistory = 1024;
}

void Recorder::start() {
  if (thread)
    throw Error(Error::Runtime, "record: this recording is already under way; make a new one with mg.record()");
  State& now = state();
  thread = &now;
  next = std::exchange(now.recorders, Ref<Recorder>(this).release());
  count_step();
}

void Recorder::stop() {
  if (!thread) return;
  for (Recorder** place = &state().recorders; *place; place = &(*place)->next) {
    if (*place != this) continue;
    *place = std::exchange(next, nullptr);
    thread = nullptr;
    --refs;  // the thread's; the caller has another
    return;
  }
  throw Error(Error::Runtime, "record: a recording must end on the thread where it began");
}

void Recorder::add_tip(Note* note) {
  if (!tips.empty() && tips.back()->flags & Note::Used) {
    tips.back() = note;
    return;
  }
  tips.emplace_back(note);
  if (tips.size() > 4 * kMaxTips) tidy_tips();
}

void Recorder::tidy_tips() {
  std::vector<Ref<Note>> before = std::exchange(tips, {});
  size_t open = 0;
  for (const auto& tip : before) open += !(tip->flags & (Note::Used | Note::Claimed));
  for (auto& tip : before) {
    if (!(tip->flags & (Note::Used | Note::Claimed)) && open-- <= kMaxTips) tips.push_back(std::move(tip));
  }
}

void Recorder::add(Capture& capture, const Summary& summary) {
  ++counts[static_cast<int>(summary.status)];
  const Pass pass{counts[0] + counts[1] + counts[2], &capture};
  const bool first_nonfinite = capture.nonfinite && !std::exchange(seen_nonfinite, true);
  if (first > 0) {
    --first, kept.push_back(pass);
  } else if (summary.status == cache::Status::Built && changed > 0) {
    --changed, kept.push_back(pass);
  } else if (first_nonfinite) {
    kept.push_back(pass);
  }
  if (history.size() == kMaxHistory) {
    stride *= 2;
    std::erase_if(history, [this](const Summary& row) { return (row.number - 1) % stride != 0; });
  }
  if ((pass.number - 1) % stride == 0) history.emplace_back(summary).number = pass.number;
  latest = pass;
}

void withdraw_tips(uint64_t from) {
  for (Recorder* recorder = state().recorders; recorder; recorder = recorder->next) {
    for (const auto& tip : recorder->tips) {
      if (tip->id >= from) tip->flags |= Note::Claimed;
    }
  }
}

}  // namespace mg
