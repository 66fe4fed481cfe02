"""Every sentence, table, plot and page, made from typed findings."""
