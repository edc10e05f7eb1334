"""Lightning's loops as the stages run them, in one process or several."""
