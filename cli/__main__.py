from esptgpt.main import main

main()
