extends: vader-tweets
about: The texts of vader-tweets with their mean ratings, from -4 to 4
cuts: {at: [], labels: []}
task: regression
