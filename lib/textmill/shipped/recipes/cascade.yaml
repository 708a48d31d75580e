about: Neutral or not, and then which polarity, each by the default recipe
language: auto
learner:
  type: cascade
  stop: [neutral]
  members: {first: default, second: default}
