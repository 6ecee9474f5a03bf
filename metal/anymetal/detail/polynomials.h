// Written by fit.py: edit that, not this. Each function approximates what its comment says.
#pragma once

namespace anymetal {
namespace detail {

// Lowest power first.
inline float polynomial(float, float last) { return last; }
template <typename... Rest>
inline float polynomial(float t, float first, float second, Rest... rest) {
  return first + t * polynomial(t, second, rest...);
}

// (log(1 + t) - t) / t^2, for t from -0.5 to 0.65.
inline float log1p_rest(float t) {
  return polynomial(t, -0.49999997f, 0.3333359f, -0.25000504f, 0.19987176f, -0.16645391f,
                    0.14487994f, -0.12852685f, 0.098040715f, -0.07383031f, 0.12179464f,
                    -0.16681474f, 0.08457672f);
}

// (exp(t) - 1 - t) / t^2, for t from -1 to 1.
inline float expm1_rest(float t) {
  return polynomial(t, 0.50000006f, 0.16666713f, 0.041666213f, 0.008330363f, 0.0013896225f,
                    0.0002036678f, 2.4725769e-05f);
}

// erf(x) / x - 1 with t = x^2, for t from 0 to 1.
inline float erf_small(float t) {
  return polynomial(t, 0.12837917f, -0.3761263f, 0.11283618f, -0.026855126f, 0.005190734f,
                    -0.00080307614f, 7.920368e-05f);
}

// log(erfc(t)), for t from 1 to 4.
inline float log_erfc(float t) {
  return polynomial(t - 1.0f, -1.8496056f, -2.63896f, -0.8432181f, -0.04104715f, 0.009046317f,
                    -0.0011569666f);
}

// erfc(x) exp(x^2) (x + 2) with t = 1 / (x + 2), for t from 0.08 to 0.4.
inline float erfc_large(float t) {
  return polynomial(t - 0.25f, 1.0215827f, 2.7486427f, 4.471528f, 2.3322892f, -5.500818f,
                    -6.628095f, 12.1904f, 13.193456f, -28.954296f);
}

// erfinv(x) / x with t = -log(1 - x^2), for t from 0 to 4.
inline float erfinv_middle(float t) {
  return polynomial(t - 2.0f, 1.3772153f, 0.24976808f, -0.001968511f, -0.0016922688f,
                    0.00021633347f, 7.7677705e-06f, -5.0123244e-06f, 2.3103e-07f, 8.308032e-08f);
}

// erfinv(x) / x with t^2 = -log(1 - x^2), for t from 2 to 4.
inline float erfinv_tail(float t) {
  return polynomial(t - 3.0f, 2.8329768f, 1.0016749f, 0.009445456f, -0.0076361443f, 0.0056827525f,
                    -0.0036008093f, 0.001499724f, -5.7479447e-05f, -0.00032335095f, 0.0001218657f);
}

// lgamma(1 + t) / t, for t from -0.5 to 0.5.
inline float lgamma_near_1(float t) {
  return polynomial(t, -0.5772157f, 0.822467f, -0.40068525f, 0.27058706f, -0.20739411f, 0.1692736f,
                    -0.14384747f, 0.12994713f, -0.11454435f, 0.06957573f, -0.06673835f, 0.17387299f,
                    -0.1549512f);
}

// lgamma(2 + t) / t, for t from -0.5 to 2.
inline float lgamma_near_2(float t) {
  return polynomial(t, 0.42278433f, 0.32246712f, -0.06735231f, 0.020578453f, -0.007382898f,
                    0.0029032624f, -0.0012178862f, 0.00050616916f, -0.0001740529f, 3.8973274e-05f,
                    -3.9814286e-06f);
}

// lgamma(x) - (x - 1/2) (log(x) - 1) with t = 1 / x, for t from 0 to 0.25.
inline float lgamma_large(float t) {
  return polynomial(t, 0.41893852f, 0.08333507f, -2.9703851e-05f, -0.002638679f);
}

// digamma(x) / (x - digamma's positive root) with t = x - 1, for t from 0 to 1.
inline float digamma_near_root(float t) {
  return polynomial(t - 0.5f, 0.9510559f, -0.42362747f, 0.24053909f, -0.14840047f, 0.09510717f,
                    -0.062033284f, 0.039417118f, -0.025906464f, 0.0238252f, -0.01616272f);
}

// (log(x) - digamma(x)) x with t = 1 / x, for t from 0 to 0.5.
inline float digamma_large(float t) {
  return polynomial(t, 0.5f, 0.08333323f, 3.3540164e-06f, -0.008365827f, 9.0253176e-05f,
                    0.0042604636f, -0.0022282482f);
}

// J0(x) with t = x^2, for t from 0 to 4.
inline float j0_small(float t) {
  return polynomial(t, 1.0f, -0.24999999f, 0.01562495f, -0.00043397292f, 6.7555657e-06f,
                    -6.2140906e-08f);
}

// (Y0(x) - 2/pi log(x) J0(x)) with t = x^2, for t from 0 to 4.
inline float y0_small(float t) {
  return polynomial(t, -0.0738043f, 0.177606f, -0.0160739f, 0.000538521f, -9.454358e-06f,
                    9.450231e-08f);
}

// The real part of (J0(x) + i Y0(x)) exp(-i x) sqrt(x) with t = 1 / x, for t from 0 to 0.5.
inline float hankel0_real(float t) {
  return polynomial(t, 0.56418955f, -0.070517436f, -0.0398756f, 0.04351685f, 0.058679577f,
                    -0.19929993f, 0.21939248f, -0.092199184f);
}

// The imaginary part of (J0(x) + i Y0(x)) exp(-i x) sqrt(x) with t = 1 / x, for t from 0 to 0.5.
inline float hankel0_imaginary(float t) {
  return polynomial(t, -0.5641896f, -0.07051568f, 0.03930576f, 0.047630485f, -0.11654528f,
                    0.10025821f, -0.02396417f, -0.0107702715f);
}

// I0(x) with t = x^2, for t from 0 to 64.
inline float i0_small(float t) {
  return polynomial(t, 1.0f, 0.25000003f, 0.015624963f, 0.00043404117f, 6.779568e-06f,
                    6.799168e-08f, 4.6274848e-10f, 2.6274696e-12f, 5.8756473e-15f, 5.694186e-17f);
}

// I0(x) exp(-x) sqrt(x) with t = 1 / x, for t from 0 to 0.125.
inline float i0_large(float t) {
  return polynomial(t, 0.3989423f, 0.049864367f, 0.028208254f, 0.027215464f, 0.043861687f,
                    0.20892335f);
}

// (K0(x) + log(x) I0(x)) with t = x^2, for t from 0 to 1.
inline float k0_small(float t) {
  return polynomial(t, 0.11593152f, 0.2789828f, 0.025249438f, 0.0008450565f, 1.5639145e-05f);
}

// K0(x) exp(x) sqrt(x) with t = 1 / (x + 1), for t from 0 to 0.5.
inline float k0_large(float t) {
  return polynomial(t, 1.2533141f, -0.15666303f, -0.068616964f, -0.07061078f, -0.0433147f,
                    0.013309281f, -0.23561504f, 0.33209652f, -0.29714274f);
}

// J1(x) / x with t = x^2, for t from 0 to 4.
inline float j1_small(float t) {
  return polynomial(t, 0.5f, -0.0625f, 0.0026041656f, -5.425142e-05f, 6.7685545e-07f,
                    -5.3023346e-09f);
}

// (Y1(x) - 2/pi (log(x) J1(x) - 1/x)) / x with t = x^2, for t from 0 to 4.
inline float y1_small(float t) {
  return polynomial(t, -0.19605708f, 0.054348506f, -0.002954911f, 7.135556e-05f, -9.079578e-07f);
}

// The real part of (J1(x) + i Y1(x)) exp(-i x) sqrt(x) with t = 1 / x, for t from 0 to 0.5.
inline float hankel1_real(float t) {
  return polynomial(t, -0.56418955f, 0.21156287f, -0.06573561f, -0.06458421f, 0.1391463f,
                    -0.09285354f, -0.013711117f, 0.036169503f);
}

// The imaginary part of (J1(x) + i Y1(x)) exp(-i x) sqrt(x) with t = 1 / x, for t from 0 to 0.5.
inline float hankel1_imaginary(float t) {
  return polynomial(t, -0.5641896f, -0.21156517f, -0.066304415f, 0.05966741f, 0.08116949f,
                    -0.25802815f, 0.2781052f, -0.11626984f);
}

// I1(x) / x with t = x^2, for t from 0 to 64.
inline float i1_small(float t) {
  return polynomial(t, 0.5f, 0.0625f, 0.0026041656f, 5.4253996e-05f, 6.7807747e-07f, 5.659167e-09f,
                    3.327168e-11f, 1.602444e-13f, 3.6460208e-16f, 2.6968725e-18f);
}

// I1(x) exp(-x) sqrt(x) with t = 1 / x, for t from 0 to 0.125.
inline float i1_large(float t) {
  return polynomial(t, 0.3989423f, -0.14960851f, -0.04636983f, -0.050975602f, 0.055436555f,
                    -0.6034639f);
}

// (K1(x) - log(x) I1(x) - 1/x) / x with t = x^2, for t from 0 to 1.
inline float k1_small(float t) {
  return polynomial(t, -0.30796576f, -0.085370794f, -0.004641818f, -0.000113104696f,
                    -1.2954916e-06f);
}

// K1(x) exp(x) sqrt(x) with t = 1 / (x + 1), for t from 0 to 0.5.
inline float k1_large(float t) {
  return polynomial(t, 1.2533141f, 0.46999484f, 0.3229622f, 0.3089197f, 0.18111548f, 0.6550929f,
                    -1.4606973f, 4.3040013f, -5.4615965f, 3.700624f);
}

// Digamma's positive root, less 1, is the sum of these.
inline float digamma_root_high() { return 0.46163213f; }
inline float digamma_root_low() { return 1.243815e-08f; }

}  // namespace detail
}  // namespace anymetal
