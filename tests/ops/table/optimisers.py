NOT_OPERATORS = ["optim"]
