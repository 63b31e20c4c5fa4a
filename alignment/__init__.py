"""The first pass: from audio and text to state alignments and N-best lists."""
