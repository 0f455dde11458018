"""Events as columns, their times, and the frames that hold them."""
