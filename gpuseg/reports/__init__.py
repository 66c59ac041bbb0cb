"""What a run tells: records, report files and the text on standard error."""
