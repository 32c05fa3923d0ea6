#pragma once

// BOX of ops/decode.py.
struct Box {
  float center[3], size[3], yaw, velocity[2], score;
  int label;
};
