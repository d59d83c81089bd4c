"""What recipes, retrievers, defences and back ends share: catalogs, options, declarations and consent."""
