# As SemHash does, so that the planted copies that are left can be counted.
paraphrases:
  action: drop
