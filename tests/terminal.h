// Enough of MQL5, in C++, to run an include's logic. The test supplies the bars and ONNX Runtime.
#include <algorithm>
#include <cmath>
#include <string>
#include <vector>

#define ulong unsigned long long
using std::string;
using datetime = long long;
using ENUM_TIMEFRAMES = int;  // here, the period's seconds
enum { INVALID_HANDLE = -1, ONNX_DEFAULT, ONNX_NO_CONVERSION, SERIES_SYNCHRONIZED };
struct MqlRates { double time, open, high, low, close; };

template <class T> struct Array : std::vector<T> {
    using std::vector<T>::vector;
    T &operator[](int i) { return this->at(i); }
    const T &operator[](int i) const { return this->at(i); }
};

static Array<MqlRates> chart;  // oldest first; the last is still forming
static void (*runtime)(const double *, const float *, double *, float *);

template <class T> int ArraySize(const Array<T> &a) { return a.size(); }
template <class T> void ArrayResize(Array<T> &a, int size) { a.resize(size); }
template <class T> void ArrayCopy(Array<T> &to, const Array<T> &from) { to = from; }
void ArrayInitialize(Array<float> &a, float value) { std::fill(a.begin(), a.end(), value); }
template <class... T> void Print(T...) {}
int GetLastError() { return 0; }
double MathAbs(double x) { return std::fabs(x); }
bool MathIsValidNumber(double x) { return std::isfinite(x); }
string IntegerToString(long n) { return std::to_string(n); }
int PeriodSeconds(ENUM_TIMEFRAMES period) { return period; }
long SeriesInfoInteger(string, ENUM_TIMEFRAMES, int) { return 1; }
datetime iTime(string, ENUM_TIMEFRAMES, int shift) { return chart[chart.size() - 1 - shift].time; }

int Bars(string, ENUM_TIMEFRAMES, datetime start, datetime stop) {
    int count = 0;
    for (auto &bar : chart) count += start <= bar.time && bar.time <= stop;
    return count;
}

int CopyRates(string symbol, ENUM_TIMEFRAMES period, datetime last, int count, Array<MqlRates> &to) {
    int end = Bars(symbol, period, 0, last);
    to.assign(chart.begin() + std::max(0, end - count), chart.begin() + end);
    return to.size();
}

long OnnxCreateFromBuffer(int, int) { return 1; }
bool OnnxRelease(long) { return true; }
bool OnnxSetInputShape(long, long, const Array<ulong> &) { return true; }
bool OnnxSetOutputShape(long, long, const Array<ulong> &) { return true; }

bool OnnxRun(long, int, const Array<double> &rows, Array<double> &forecast) {
    runtime(rows.data(), nullptr, forecast.data(), nullptr);
    return true;
}

bool OnnxRun(long, int, const Array<double> &rows, Array<float> &state, Array<double> &forecast,
             Array<float> &next) {
    runtime(rows.data(), state.data(), forecast.data(), next.data());
    return true;
}

#include "model.h"
static Pynn_model model;

extern "C" bool load(decltype(runtime) run) {
    runtime = run;
    return model.Load();
}

#ifdef TAKES_BARS
extern "C" bool tick(const MqlRates *bars, int count, int period, double *out) {
    Array<double> forecast;
    chart.assign(bars, bars + count);
    bool ready = model.Forecast("EURUSD", period, forecast);
    std::copy(forecast.begin(), forecast.end(), out);
    return ready;
}
#endif
