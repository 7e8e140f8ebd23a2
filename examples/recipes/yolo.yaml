# Detection, with a text file of rows `class cx cy w h` for each photo.
root: yolo
fields:
  image:
    path: "images/{name}.jpg"
    role: image
    background: 114
    transform:
      - color_jitter: {brightness: 0.4, saturation: 0.7, hue: 0.015}
      - normalize: {mean: [0, 0, 0], std: 1}
      - chw
  boxes:
    path: "labels/{name}.txt"
    format: table
    dtype: float32
    columns: 5
    role: boxes
    coordinates: {format: cxcywh, normalized: true, columns: "1..4"}
    collate: pad
augment: [{letterbox: 320}, {affine: {translate: 0.1, scale: [0.5, 1.5]}}, hflip]
policy:
  rules:
    # A photo with no objects may have no file.
    - {field: boxes, reason: missing, action: fill, value: 0}
