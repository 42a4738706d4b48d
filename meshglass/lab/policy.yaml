permit: [capture, ecn]
