root: data
samples: table.csv
fields:
  mask: {path: "{n}.npy", role: mask}
  stamp: {path: "{n}.txt", format: table}
  boxes: {path: "{n}.box", format: table, role: boxes, collate: pad}
  tags: {value: "{tags}"}
  hash: {value: "{hash}"}
augment: [hflip]
