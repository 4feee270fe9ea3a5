FIRST, SECOND = "Okafor #1 & 50 more", "=Zielinski </script>"
SPEAKERS = {"engineer": "Quintero</script><b>", "medic": "Okafor", "transporter": 'Zieliński "Z"'}
MARKUP = '=</script><img src=x onerror="document.title=1"> <!-- {{ 7 * 7 }} $x^$ &amp;'
START = 5.5
