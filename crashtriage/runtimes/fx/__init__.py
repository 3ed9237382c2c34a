"""torch.fx: the graphs of export, tracing and Dynamo, which an Interpreter or generated code runs."""
