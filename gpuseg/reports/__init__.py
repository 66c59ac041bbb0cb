"""What a run tells: records, report files, pictures and the text on standard error."""
