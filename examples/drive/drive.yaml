root: data
manifest: drive.manifest

fields:
  rgb:
    path: "{route}/rgb/{frame}.jpg"
    check: {shape: [H, W, 3]}
  mask:
    path: "{route}/semantics/{frame}.png"
    color: stored
    check: {shape: [H, W], values: ["0..2", 255]}
  points:
    path: "{route}/lidar/{frame}.bin"
    format: raw
    dtype: float32
    columns: 4
    check: {range: {"0..2": [-250, 250], "3": [0, 1]}}
    collate: concat
  town: {class: "{route}"}

policy:
  rules:
    - {field: points, reason: non_finite, action: drop_rows}
