#pragma once

// This is one 3D box, laid out as BOX in ops/bev/decode.py.
struct Box {
  float center[3];
  float size[3];
  float yaw;
  float velocity[2];
  float score;
  int label;
};
