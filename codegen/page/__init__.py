"""The page of `esptgpt inspect`. These modules measure; codegen/templates/page draws."""
