return { longest = 0 }
