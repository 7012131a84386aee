# YetiRank in the 2011 paper's form, for labels 0 to 4. Run: gbrank train configs/yetirank_confusion.yaml --data FILE
model:
  loss:
    name: yetirank
    discount: reciprocal
    permutations: 16
    confusion: # Row a: the chances of each true grade, given the label a. Here one label in five is off by one.
      - [0.8, 0.2, 0, 0, 0]
      - [0.1, 0.8, 0.1, 0, 0]
      - [0, 0.1, 0.8, 0.1, 0]
      - [0, 0, 0.1, 0.8, 0.1]
      - [0, 0, 0, 0.2, 0.8]
