"""The paragraphs and tables of each report, which the terminal and the HTML page both draw."""
