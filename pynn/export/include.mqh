// Written by pynn export, format 1. Keep this file beside "$file", and export again to change it.
// Each row holds: $column_names
// A forecast holds: $target_names
#ifndef ${name}_INCLUDED
#define ${name}_INCLUDED

#resource "$file" as uchar ${name}_model[]

class $name
  {
private:
   long     m_handle;
//if stateful
   float    m_state[];
//end stateful
//if bars
   string   m_symbol;
   datetime m_time;       // of the last bar that was run; 0 if there is none
   double   m_forecast[]; // for that bar
//end bars

   bool Fail(const string reason)
     {
      Print("$name: ", reason, " (last error ", GetLastError(), ")");
      return false;
     }

   bool SetShapes()
     {
      const ulong rows[] = {1, $lookback, $columns};
      const ulong forecast[] = {1, $targets};
//if stateful
      const ulong state[] = {1, $state_size};
      if(!OnnxSetInputShape(m_handle, 1, state) || !OnnxSetOutputShape(m_handle, 1, state))
         return false;
//end stateful
      return OnnxSetInputShape(m_handle, 0, rows) && OnnxSetOutputShape(m_handle, 0, forecast);
     }

   // Runs made-up rows, repeated to fill the lookback, and compares with what pynn gave for them.
   bool SelfCheck()
     {
      const double test[] = {
      $test_rows};
      const double expected[] = {$expected};
      const double tolerance[] = {$tolerance};
      double rows[];
      double forecast[];
      ArrayResize(rows, $lookback * $columns);
      Reset();
      for(int step = 0; step < $test_steps; step++)
        {
         for(int i = 0; i < ArraySize(rows); i++)
            rows[i] = test[(step * $columns + i) % ArraySize(test)];
         if(!Run(rows, forecast))
            return false;
        }
      Reset();
      for(int target = 0; target < $targets; target++)
         if(!(MathAbs(forecast[target] - expected[target]) <= tolerance[target]))
            return Fail("the self-check failed: the model's forecast is not pynn's");
      return true;
     }

//if bars
private:
//else bars
public:
//end bars
   // Takes the last $lookback rows end to end, oldest first.
//if stateful
   // Each call moves the state on: make one for each new row, after $warm_up calls to warm it up.
//end stateful
   bool Run(const double &rows[], double &forecast[])
     {
      if(ArraySize(rows) != $lookback * $columns)
         return Fail("the model takes $lookback rows of $columns values");
      for(int i = 0; i < ArraySize(rows); i++)
         if(!MathIsValidNumber(rows[i]))
            return Fail("a value is missing or infinite");
      ArrayResize(forecast, $targets);
//if stateful
      float next[];
      ArrayResize(next, $state_size);
      if(!OnnxRun(m_handle, ONNX_NO_CONVERSION, rows, m_state, forecast, next))
         return Fail("OnnxRun failed");
      ArrayCopy(m_state, next);
//else stateful
      if(!OnnxRun(m_handle, ONNX_NO_CONVERSION, rows, forecast))
         return Fail("OnnxRun failed");
//end stateful
      return true;
     }

public:
   $name() { m_handle = INVALID_HANDLE; }
  ~$name() { Release(); }

   // Call it in OnInit. It loads the model and runs the self-check.
   bool Load()
     {
      Release();
      m_handle = OnnxCreateFromBuffer(${name}_model, ONNX_DEFAULT);
      if(m_handle == INVALID_HANDLE)
         return Fail("OnnxCreateFromBuffer failed");
      if((SetShapes() || Fail("the model has other shapes than this file")) && SelfCheck())
         return true;
      Release();
      return false;
     }

   void Release()
     {
      if(m_handle != INVALID_HANDLE)
         OnnxRelease(m_handle);
      m_handle = INVALID_HANDLE;
     }

   // Forgets all earlier rows.
   void Reset()
     {
//if stateful
      ArrayResize(m_state, $state_size);
      ArrayInitialize(m_state, 0);
//end stateful
//if bars
      m_time = 0;
//end bars
     }
//if bars

   // The forecast from the last closed bar. It may be called on every tick: each bar is run once.
   // It returns false while the history is loading or too short. Use one object for each symbol.
   bool Forecast(const string symbol, const ENUM_TIMEFRAMES timeframe, double &forecast[])
     {
      if(m_handle == INVALID_HANDLE)
         return Fail("call Load first");
      if($period > 0 && MathAbs(PeriodSeconds(timeframe) - $period) > $period_tolerance * $period)
         return Fail("the model was trained on bars of $period seconds");
      const datetime newest = iTime(symbol, timeframe, 1);
      if(newest == 0 || SeriesInfoInteger(symbol, timeframe, SERIES_SYNCHRONIZED) == 0)
         return false;
      if(symbol != m_symbol || newest < m_time)
         Reset();
      m_symbol = symbol;
      if(newest != m_time && !RunUpTo(timeframe, newest))
        {
         Reset();
         return false;
        }
      ArrayResize(forecast, $targets);
      ArrayCopy(forecast, m_forecast);
      return true;
     }

private:
   // Bars are asked for by time, so one that opens meanwhile shifts nothing.
   bool RunUpTo(const ENUM_TIMEFRAMES timeframe, const datetime newest)
     {
//if stateful
      // Every bar since the last call, missed ones too; at the start, enough to warm the state up.
      const int steps = m_time == 0 ? $warm_up + 1 : Bars(m_symbol, timeframe, m_time, newest) - 1;
//else stateful
      const int steps = 1;
//end stateful
      const int count = $lookback + steps - 1;
      MqlRates rates[];
      if(steps < 1 || CopyRates(m_symbol, timeframe, newest, count, rates) != count)
         return Fail("the history has fewer than " + IntegerToString(count) + " closed bars");
      if(rates[count - 1].time != newest)
         return false;
//if stateful
      if(m_time != 0 && rates[$lookback - 2].time != m_time)
         return false;
//end stateful
      double rows[];
      ArrayResize(rows, $lookback * 4);
      for(int step = 0; step < steps; step++)
        {
         for(int i = 0; i < $lookback; i++)
           {
            rows[4 * i] = rates[step + i].open;
            rows[4 * i + 1] = rates[step + i].high;
            rows[4 * i + 2] = rates[step + i].low;
            rows[4 * i + 3] = rates[step + i].close;
           }
         if(!Run(rows, m_forecast))
            return false;
        }
      m_time = newest;
      return true;
     }
//end bars
  };

#endif
