#include "backends/cpu/sanitizer/reports/value_findings.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <locale>
#include <sstream>

#include "core/support/text.h"

namespace anymetal::sanitizer {
namespace {

using core::concat;

// Where an incident is not about memory, its offset holds what the kernel knew.
float floatIn(const Incident& incident, unsigned which = 0) {
  const auto bits = static_cast<uint32_t>(static_cast<uint64_t>(incident.offset) >> 32 * which);
  float value = 0;
  std::memcpy(&value, &bits, sizeof value);
  return value;
}

std::string spell(float value) {
  if (std::isnan(value)) return "NaN";
  if (std::isinf(value)) return value < 0 ? "-infinity" : "infinity";
  std::ostringstream text;
  text.imbue(std::locale::classic());
  text << value;
  return text.str();
}

uint32_t lanesOfItsSimdGroup(const Incident& incident, const ValueContext& context) {
  return std::min(kLanes, context.threads - Stamps::simdgroup(incident.access) * kLanes);
}

const char* adviceOnSize(const ValueContext& context) {
  return context.threads < context.fullThreads ? "round the grid up to whole threadgroups"
                                               : "make the threadgroup's size a multiple of 32";
}

void explainThreadgroupRead(Finding& finding, const Incident& incident,
                            const ValueContext& context) {
  finding.message = concat(context.place, " is read before any thread has written it");
  if (incident.divergence == Divergence::kMissedBarrier) {
    finding.message += ", and some threads did not come to the barrier before the read";
    finding.advice =
        "a thread that returns or leaves a loop early skips its write: let all threads store "
        "something and reach the barrier, or read only what was stored";
  } else if (incident.divergence == Divergence::kOtherBranch) {
    finding.message = concat(context.place, " is read in a branch, and written only after that");
    finding.advice =
        "lanes that take different branches run one after the other, in any order: move the write "
        "in front of the branch, then a barrier";
  } else if (context.threads < context.fullThreads) {
    finding.advice =
        concat("this threadgroup is at the edge of the grid, and has ", context.threads, " of ",
               context.fullThreads, " threads: ", adviceOnSize(context),
               ", or read only what they have written");
  } else {
    finding.advice = "threadgroup memory does not start as zeros: write it first, then a barrier";
  }
}

void explainUnwrittenOutput(Finding& finding, const Incident& incident, const Span& span) {
  const uint64_t elements = span.bytes / span.element;
  const uint64_t first = static_cast<uint64_t>(incident.offset) / span.element;
  const std::string output = concat("output '", span.name, "'");
  finding.operation = "return";
  finding.count = 1;
  finding.message = incident.count == elements ? concat(output, " is never written")
                    : incident.count == 1
                        ? concat("element ", first, " of ", output, " is never written")
                        : concat(incident.count, " of the ", elements, " elements of ", output,
                                 " are never written; the first is ", first);
  finding.advice =
      "write every element (`grid` counts threads, not threadgroups), or pass init_value";
}

void explainLane(Finding& finding, const Incident& incident, const ValueContext& context) {
  const std::string& function = context.site.subject;
  const int64_t width = function.rfind("quad", 0) == 0 ? 4 : kLanes;
  const int64_t lane = incident.offset;
  finding.operation = "shuffle";
  if (lane < 0) {  // the complement of its argument
    finding.message = concat(function, " by ", ~lane, " reaches no lane of the ", width);
    if (function.find("_up") == std::string::npos && function.find("_down") == std::string::npos &&
        function.find("_xor") == std::string::npos) {
      finding.message = concat(function, " reads lane ", ~lane, ", and there are only ", width);
    }
    finding.advice =
        concat("keep its last argument below ", width, "; a reduction starts at ", width / 2);
  } else if (lane >= lanesOfItsSimdGroup(incident, context)) {
    finding.message = concat(function, " reads lane ", lane, " of a SIMD group that has only ",
                             lanesOfItsSimdGroup(incident, context), " threads");
    finding.advice = concat(adviceOnSize(context),
                            ", use a reduction such as simd_sum, or ignore what such lanes give");
  } else {
    finding.message =
        concat(function, " reads lane ", lane, ", which has returned or taken another branch");
    finding.advice =
        "let all lanes reach the shuffle, the idle ones with a neutral value, or ignore what "
        "inactive lanes give";
  }
}

void explainMatrix(Finding& finding, const Incident& incident, const ValueContext& context) {
  const auto active =
      static_cast<uint32_t>(__builtin_popcount(static_cast<uint32_t>(incident.offset)));
  finding.operation = context.site.subject;
  finding.message = concat("only ", active, " of a SIMD group's 32 lanes take part in this ",
                           context.site.subject);
  finding.advice = active == lanesOfItsSimdGroup(incident, context)
                       ? adviceOnSize(context)
                       : "each lane holds a part of the matrix: move this out of the branch or in "
                         "front of the return, or test what is the same in the whole SIMD group";
}

void explainRange(Finding& finding, const Incident& incident, const std::string& function) {
  const bool takesTwo = function == "atan2" || function == "fmod" || function.rfind("pow", 0) == 0;
  finding.operation = "call";
  finding.message = concat("fast ", function, "(", spell(floatIn(incident)),
                           takesTwo ? concat(", ", spell(floatIn(incident, 1))) : "",
                           ") is outside the range in which Apple's is right");
  finding.advice = concat("call precise::", function, ", or keep the argument in range");
}

void explainComputation(Finding& finding, const Incident& incident, const ValueContext& context) {
  const std::string& subject = context.site.subject;
  switch (incident.kind) {
    case Kind::kInactiveLane:
      return explainLane(finding, incident, context);
    case Kind::kDivergentMatrix:
      return explainMatrix(finding, incident, context);
    case Kind::kFastMathRange:
      return explainRange(finding, incident, subject);
    case Kind::kDivisionByZero:
      finding.operation = subject;
      finding.message = concat("integer ", subject, " by zero");
      finding.advice = "test the divisor first: a GPU does not trap, and gives any value";
      return;
    case Kind::kIndexWrap:
      finding.operation = "index";
      finding.message =
          concat("an index", finding.variable.empty() ? "" : " of '", finding.variable,
                 finding.variable.empty() ? "" : "'", " wraps at 2^32, from ", incident.offset,
                 " to ", static_cast<uint32_t>(incident.offset));
      finding.advice = "compute it in 64 bits, as in `ulong(row) * stride`";
      return;
    case Kind::kFastMathNan:
      finding.operation = "test";
      finding.message = concat(subject, " of ", spell(floatIn(incident)),
                               " under fast maths, where Apple's compiler assumes finite values");
      finding.advice = "compile without fast maths, or test the bits of `as_type<uint>(x)`";
      return;
    default:
      finding.operation = subject;
      finding.message = concat("the subnormal ", spell(floatIn(incident)), " decides this ",
                               subject, ", and Apple's GPUs take it as 0");
      finding.advice = "scale the values up, or treat all below FLT_MIN as 0";
  }
}

}  // namespace

void explainValue(Finding& finding, const Incident& incident, const ValueContext& context) {
  if (incident.other == incident.access) finding.other.reset();
  if (finding.other) finding.other->operation = "use";
  switch (incident.kind) {
    case Kind::kUninitialized:
      return explainThreadgroupRead(finding, incident, context);
    case Kind::kUninitializedVariable:
      finding.message = concat(context.site.subject.empty() ? context.place : context.site.subject,
                               " is read before it is written");
      finding.advice =
          "a variable does not start as zero: give it an initial value, as in `= 0`, `= {}` or "
          "`= make_filled_simdgroup_matrix<float, 8>(0)`";
      return;
    case Kind::kUninitializedOutput:
      finding.message = concat(incident.span == kByAddress ? "an output" : context.place,
                               " is read before the kernel has written it");
      finding.advice = "an output does not start as zeros: pass init_value=0";
      return;
    case Kind::kUnwrittenOutput:
      return explainUnwrittenOutput(finding, incident, context.span);
    default:
      finding.offset = 0;
      explainComputation(finding, incident, context);
  }
}

}  // namespace anymetal::sanitizer
