# Detection, from COCO annotations, with large-scale jitter.
root: coco
samples: {coco: coco/instances.json}
fields:
  image:
    path: "images/{file_name}"
    role: image
    transform: [{normalize: imagenet}, chw]
  boxes: {value: "{boxes}", role: boxes, coordinates: {format: xywh}, collate: pad}
  labels: {value: "{labels}", rows_of: boxes, collate: pad}
augment: [{random_scale: [0.5, 2]}, {random_crop: {size: 320, pad: true}}, hflip]
policy:
  rules:
    # COCO has a few boxes of no size.
    - {field: boxes, reason: range, action: drop_rows}
