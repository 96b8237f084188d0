#include "kernels/recurrence_driver.h"

#include <algorithm>

#include "base/error.h"
#include "kernels/maths.h"
#include "kernels/row_tasks.h"

namespace lockstep {
namespace {

// Turns each head's inputs into its decay, in `steps`, and its rate.
void prepare_gates(const Recurrence& recurrence, float* steps, float* rates) {
  for (size_t head = 0; head < recurrence.value_heads; ++head) {
    const float step = std::clamp(maths::softplus(steps[head] + recurrence.step_bias[head]),
                                  recurrence.least_step, recurrence.largest_step);
    steps[head] = maths::exp(recurrence.decay_rate[head] * step);
    rates[head] = recurrence.by_delta_rule ? maths::sigmoid(rates[head]) : step;
  }
}

// Carries one strip of one head through all of a span's tokens.
void run_strip(const KernelTable& kernels, const Recurrence& recurrence, const SpanView& span,
               const RecurrenceInputs& inputs, size_t head, size_t strip) {
  const size_t key_head = recurrence.key_heads_cycle
                              ? head % recurrence.key_heads
                              : head / (recurrence.value_heads / recurrence.key_heads);
  const size_t key_column = key_head * recurrence.key_width;
  const size_t column = head * recurrence.value_width + strip * kStripValues;
  const size_t width = std::min(kStripValues, recurrence.value_width - strip * kStripValues);
  const size_t strip_floats = recurrence.key_width * kStripValues;
  float* state = span.recurrent + recurrence.state_offset +
                 (head * recurrence.strips() + strip) * strip_floats;

  RecurrenceStep steps[kFlushInterval];
  alignas(64) float values[kFlushInterval][kStripValues];
  for (size_t done = 0; done < span.rows;) {
    const size_t phase = (span.start.index + done) % kFlushInterval;
    const size_t count = std::min(span.rows - done, kFlushInterval - phase);
    const size_t first = span.first_row + done;
    for (size_t t = 0; t < count; ++t) {
      const size_t row = first + t;
      steps[t] = {inputs.keys[row] + key_column, inputs.queries[row] + key_column,
                  inputs.steps[row][head], inputs.rates[row][head]};
      std::fill(std::copy_n(inputs.values[row] + column, width, values[t]), std::end(values[t]),
                0.0f);
    }
    if (phase == 0) kernels.flush_tiny_state(state, strip_floats);
    kernels.recur(state, recurrence.key_width, steps, count, recurrence.by_delta_rule, values[0]);
    for (size_t t = 0; t < count; ++t) {
      float* output = inputs.values[first + t] + column;
      if (recurrence.skip == nullptr) {
        std::copy_n(values[t], width, output);
      } else {
        kernels.scale(output, recurrence.skip[head], width);
        kernels.add(output, values[t], width);
      }
    }
    done += count;
  }
}

}  // namespace

void run_convolution(const KernelTable& kernels, ThreadPool& pool, const Convolution& convolution,
                     std::span<const SpanView> spans, Rows input, Rows output) {
  LOCKSTEP_CHECK(convolution.taps >= 1 && convolution.taps <= kMaxTaps);
  const size_t kept = convolution.taps - 1;
  // Item i of the state's inputs followed by the span's own.
  const auto history = [&](const SpanView& span, size_t i) {
    return i < kept ? span.recurrent + convolution.state_offset + i * input.width
                    : input[span.first_row + i - kept];
  };
  for_each_row(pool, input.count, [&](size_t row, size_t /*thread*/) {
    const SpanView& span = span_of_row(spans, row);
    const float* taps[kMaxTaps];
    for (size_t tap = 0; tap <= kept; ++tap) taps[tap] = history(span, row - span.first_row + tap);
    kernels.convolve(taps, convolution.weights, convolution.taps, input.width, output[row]);
    if (convolution.bias != nullptr) kernels.add(output[row], convolution.bias, input.width);
    activate(kernels, convolution.activation, output[row], input.width);
  });
  for (const SpanView& span : spans) {
    for (size_t i = 0; span.rows > 0 && i < kept; ++i) {
      std::copy_n(history(span, span.rows + i), input.width, history(span, i));
    }
  }
}

void run_recurrence(const KernelTable& kernels, ThreadPool& pool, const Recurrence& recurrence,
                    std::span<const SpanView> spans, const RecurrenceInputs& inputs) {
  for_each_row(pool, inputs.steps.count, [&](size_t row, size_t /*thread*/) {
    prepare_gates(recurrence, inputs.steps[row], inputs.rates[row]);
  });
  const size_t strips = recurrence.strips();
  pool.run(recurrence.value_heads * spans.size() * strips, [&](size_t task, size_t /*thread*/) {
    run_strip(kernels, recurrence, spans[task / strips % spans.size()], inputs,
              task / strips / spans.size(), task % strips);
  });
}

}  // namespace lockstep
